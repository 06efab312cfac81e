#include "core/lib/checkpoint/tensor_rows.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/lib/checkpoint/stored_types.hpp"

namespace reprise {
namespace {

std::uint64_t stored_row_bytes(const StoredTensor& tensor) {
  return stored_type(tensor.type).bytes(tensor.shape.empty() ? 1 : tensor.shape.back());
}

template <class Value>
std::vector<Value> stored_rows(const StoredTensor& tensor, std::uint64_t first,
                               std::uint64_t count) {
  const std::uint64_t bytes = stored_row_bytes(tensor);
  std::vector<Value> values(count * bytes / sizeof(Value));
  tensor.file->read(tensor.offset + first * bytes, count * bytes, values.data());
  return values;
}

std::vector<float> float_rows(const StoredTensor& tensor, std::uint64_t first,
                              std::uint64_t count) {
  if (tensor.type == REPRISE_F32) return stored_rows<float>(tensor, first, count);
  const auto halves = stored_rows<std::uint16_t>(tensor, first, count);
  std::vector<float> values(halves.size());
  std::ranges::transform(halves, values.begin(),
                         tensor.type == REPRISE_F16 ? sdk::from_f16 : sdk::from_bf16);
  return values;
}

/// A sign, four bits of exponent and three of fraction. There is no infinity.
std::array<float, 256> e4m3_values() {
  std::array<float, 256> values{};
  for (int code = 0; code < 128; ++code) {
    const int exponent = code >> 3;
    const int eighths = (code & 7) + (exponent > 0 ? 8 : 0);
    values[code] =
        code == 127 ? NAN : std::ldexp(static_cast<float>(eighths), std::max(exponent, 1) - 10);
    values[code + 128] = -values[code];
  }
  return values;
}

void read_fp8(const StoredTensor& tensor, std::uint64_t first, std::uint64_t count,
              std::byte* floats) {
  static const std::array<float, 256> kValues = e4m3_values();
  const std::size_t rank = tensor.shape.size();
  const std::vector<std::uint64_t>& tiles = tensor.scales->shape;
  const std::uint64_t rows = tensor.shape[rank - 2];
  const std::uint64_t columns = tensor.shape[rank - 1];
  const bool is_shared = std::all_of(tiles.begin(), tiles.end() - 2, [](auto n) { return n == 1; });
  const auto scale_row = [&](std::uint64_t row) {
    return (is_shared ? 0 : row / rows * tiles[rank - 2]) + row % rows / tensor.tile_rows;
  };
  const std::uint64_t first_scales = scale_row(first);
  const std::vector<float> scales =
      float_rows(*tensor.scales, first_scales, scale_row(first + count - 1) - first_scales + 1);
  const auto codes = stored_rows<std::uint8_t>(tensor, first, count);
  for (std::uint64_t row = 0; row < count; ++row) {
    const float* scale = &scales[(scale_row(first + row) - first_scales) * tiles[rank - 1]];
    for (std::uint64_t start = 0; start < columns; start += tensor.tile_columns, ++scale) {
      const std::uint64_t end = row * columns + std::min(start + tensor.tile_columns, columns);
      for (std::uint64_t i = row * columns + start; i < end; ++i) {
        const float value = kValues[codes[i]] * *scale;
        std::memcpy(floats + i * sizeof value, &value, sizeof value);
      }
    }
  }
}

/// GGUF's block starts with its scale, and has weights i and i + 16 in byte i.
void read_mxfp4(const StoredTensor& tensor, std::uint64_t first, std::uint64_t count,
                std::byte* blocks) {
  using Nibbles = std::array<std::uint8_t, 16>;
  const auto scales = stored_rows<std::byte>(*tensor.scales, first, count);
  const auto all_pairs = stored_rows<Nibbles>(tensor, first, count);
  for (std::size_t block = 0; block < scales.size(); ++block, blocks += 1 + sizeof(Nibbles)) {
    const Nibbles& pairs = all_pairs[block];
    Nibbles apart{};
    for (std::size_t i = 0; i < 8; ++i) {
      apart[2 * i] = (pairs[i] & 0x0F) | pairs[i + 8] << 4;
      apart[2 * i + 1] = pairs[i] >> 4 | (pairs[i + 8] & 0xF0);
    }
    blocks[0] = scales[block];
    std::memcpy(blocks + 1, apart.data(), sizeof apart);
  }
}

}  // namespace

reprise_type row_type(const StoredTensor& tensor) {
  if (tensor.type == kFp8) return REPRISE_F32;
  return tensor.type == kFp4Pairs ? REPRISE_MXFP4 : tensor.type;
}

void read_rows(const StoredTensor& tensor, std::uint64_t first_row, std::uint64_t row_count,
               void* destination) {
  if (row_count == 0) return;
  auto* bytes = static_cast<std::byte*>(destination);
  if (tensor.type == kFp8) return read_fp8(tensor, first_row, row_count, bytes);
  if (tensor.type == kFp4Pairs) return read_mxfp4(tensor, first_row, row_count, bytes);
  const std::uint64_t row_bytes = stored_row_bytes(tensor);
  tensor.file->read(tensor.offset + first_row * row_bytes, row_count * row_bytes, bytes);
}

}  // namespace reprise
