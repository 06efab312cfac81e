// What the names of GGUF files say about how they belong together. Nothing here opens a file,
// so it serves for the listing of a remote repository too.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace reprise {

/// For "m-00002-of-00003.gguf", returns the names of all three parts in order. For a name without
/// part numbers, it returns only that name.
std::vector<std::string> gguf_parts(const std::string& name);

/// Returns `name` without its part numbers.
std::string whole_gguf_name(const std::string& name);

/// Says whether the name is that of a file that holds a vision encoder, and no language model.
bool is_projector_name(const std::string& name);

/// Returns the mmproj file among `names` that goes with `model`: one that has the model's name but
/// for its weight type, or else one that names no model. F16 is preferred, then BF16, F32 and Q8_0.
/// A file that names another model is never chosen.
std::optional<std::string> choose_projector(const std::vector<std::string>& names,
                                            const std::string& model);

}  // namespace reprise
