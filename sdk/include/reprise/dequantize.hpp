// The weights of every type in kTypes, as floats. They are to the bit those of the `gguf` Python
// package, but that MXFP4's two lowest exponents, which give less than 1e-37, give zeros.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tensor.hpp"
#include "weight_blocks.hpp"

namespace reprise::sdk {
namespace weight_blocks {

/// Returns the integer that the scale multiplies in weight `i`.
inline int integer_of(reprise_type type, const RowBlock& block, std::size_t i) {
  const int code = block.codes[i];
  const int sign = code != 0 ? -1 : 1;
  const auto in_quad = [&](const std::uint16_t* grid) {
    return (grid[block.points[i / 4]] >> (i % 4 * 3)) & 7;
  };
  const auto in_octet = [&](const std::uint16_t* grid) {
    return (grid[block.points[i / 8] % 2048] >> (i % 8 * 2)) & 3;
  };
  switch (type) {
    case REPRISE_Q8_0:
      return code - 128;
    case REPRISE_Q6_K:
      return code - 32;
    case REPRISE_Q5_0:
      return code - 16;
    case REPRISE_Q4_0:
      return code - 8;
    case REPRISE_Q3_K:
      return code - 4;
    case REPRISE_Q2_0:
      return code - 1;
    case REPRISE_IQ4_NL:
    case REPRISE_IQ4_XS:
      return kIq4Values[code];
    case REPRISE_MXFP4:
      return kFp4Values[code];
    case REPRISE_IQ3_XXS:
      return sign * kIq3XxsMagnitudes[in_quad(kIq3XxsGrid)];
    case REPRISE_IQ3_S:
      return sign * kIq3SMagnitudes[in_quad(kIq3SGrid)];
    case REPRISE_IQ2_S:
      return kIq2Values[code];
    case REPRISE_IQ2_XS:
      return sign * kIq2Values[in_octet(kIq2XsGrid)];
    case REPRISE_IQ2_XXS:
      return sign * kIq2Values[in_octet(kIq2XxsGrid)];
    case REPRISE_IQ1_M:
    case REPRISE_IQ1_S:
      return kIq1Values[in_octet(kIq1Grid) + block.points[i / 8] / 2048 * 4];
    default:
      return code;
  }
}

struct Scaling {
  float scale;
  float minimum = 0;
};

/// Returns that of the block's first 16 weights, or of its last.
inline Scaling scaling_of(reprise_type type, const RowBlock& block, bool is_second_half) {
  const float d = from_f16(block.d);
  const float m = from_f16(block.m);
  const std::uint8_t own = is_second_half ? block.b : block.a;
  const auto times = [](float scale, int factor) { return scale * static_cast<float>(factor); };
  switch (type) {
    case REPRISE_Q4_K:
    case REPRISE_Q5_K:
      return {times(d, block.a), -times(m, block.b)};
    case REPRISE_Q2_K:
      return {times(d, own & 15), -times(m, own >> 4)};
    case REPRISE_Q3_K:
    case REPRISE_Q6_K:
      return {times(d, std::bit_cast<std::int8_t>(own))};
    case REPRISE_IQ4_XS:
    case REPRISE_IQ3_S:
      return {times(d, std::bit_cast<std::int8_t>(block.a))};
    case REPRISE_IQ3_XXS:
      return {times(d / 2, block.a)};
    case REPRISE_IQ2_S:
      return {times(d / 8, own)};
    case REPRISE_IQ2_XXS:
      return {times(d / 8, block.a)};
    case REPRISE_IQ2_XS:
    case REPRISE_IQ1_M:
    case REPRISE_IQ1_S:
      return {times(d / 8, 2 * (is_second_half ? block.a >> 4 : block.a & 15) + 1)};
    case REPRISE_MXFP4:
      return {std::bit_cast<float>(std::uint32_t{block.a} << 23)};
    default:
      return {d, m};
  }
}

}  // namespace weight_blocks

/// Writes the 32 weights of a block that `read_block` gave for `type`.
inline void dequantize(reprise_type type, const RowBlock& block, float* values) {
  constexpr std::size_t kHalf = RowBlock::kValues / 2;
  for (const std::size_t first : {std::size_t{0}, kHalf}) {
    const auto [scale, minimum] = weight_blocks::scaling_of(type, block, first > 0);
    for (std::size_t i = first; i < first + kHalf; ++i)
      values[i] = scale * static_cast<float>(weight_blocks::integer_of(type, block, i)) + minimum;
  }
}

/// Returns the values of some rows of a tensor of any type. Throws what Tensor::read does.
inline std::vector<float> dequantize(const Tensor& tensor, std::uint64_t first_row,
                                     std::uint64_t row_count) {
  const TypeInfo& info = tensor.type();
  if (info.is_float()) return tensor.floats(first_row, row_count);
  std::vector<std::uint8_t> stored(row_count * tensor.row_bytes());
  tensor.read(first_row, row_count, stored.data());
  std::vector<float> values(row_count * tensor.columns());
  for (std::size_t block = 0; block < values.size() / RowBlock::kValues; ++block) {
    dequantize(info.type, read_block(info.type, stored.data(), block),
               &values[block * RowBlock::kValues]);
  }
  return values;
}

/// Returns all its values.
inline std::vector<float> dequantize(const Tensor& tensor) {
  return dequantize(tensor, 0, tensor.rows());
}

}  // namespace reprise::sdk
