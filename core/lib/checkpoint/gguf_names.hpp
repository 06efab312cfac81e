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

/// Says whether the name is that of a sidecar: a file that is published beside a language model and
/// is none itself, such as a vision encoder, a drafter or calibration data.
bool is_sidecar_name(const std::string& name);

/// Returns the mmproj file among `names` that goes with `model`: one that has the model's name but
/// for its weight type, or else one that names no model. F16 is preferred, then BF16, F32 and Q8_0.
/// A file that names another model is never chosen.
std::optional<std::string> choose_projector(const std::vector<std::string>& names,
                                            const std::string& model);

/// Returns the file of a multi-token head, "mtp-*.gguf", that goes with `model`, by the same rule.
/// Q8_0 is preferred, then Q4_0, F16, BF16 and F32, since every drafted token reads the head.
std::optional<std::string> choose_head(const std::vector<std::string>& names,
                                       const std::string& model);

}  // namespace reprise
