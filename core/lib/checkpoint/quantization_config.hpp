// Judges how a folder's config.json says that its weights are quantized. That needs no other file.
#pragma once

#include <cstdint>
#include <filesystem>

#include "core/lib/base/json.hpp"

namespace reprise {

struct QuantizationConfig {
  bool is_fp8 = false;
  /// How many rows and columns of an FP8 matrix share a scale; 0 if its scales go by no blocks.
  std::uint64_t block_rows = 0;
  std::uint64_t block_columns = 0;
};

/// Accepts plain floats, MXFP4, and FP8 E4M3 with scales by tensor, row or block, as transformers
/// or compressed-tensors save it. For all else it throws Error, with `model` and the method's name.
QuantizationConfig judge_quantization(const Json& config, const std::filesystem::path& model);

}  // namespace reprise
