// What the names of GGUF files say about how they belong together.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace reprise {

/// For "m-00002-of-00003.gguf", the names of all three parts; for any other name, only that.
std::vector<std::string> gguf_parts(const std::string& name);

/// `name` without its part numbers.
std::string whole_gguf_name(const std::string& name);

/// Whether a file holds a vision tower, and no language model.
bool is_projector_name(const std::string& name);

/// Of `names`, the mmproj file that goes with `model`: one that has the model's name but for its
/// weight type, or else one that names no model. F16 is preferred, then BF16, F32 and Q8_0.
std::optional<std::string> choose_projector(const std::vector<std::string>& names,
                                            const std::string& model);

}  // namespace reprise
