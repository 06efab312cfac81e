#include "weight_types.hpp"

#include <cstring>

namespace reprise::ggml {
namespace {

constexpr std::size_t kScaleBytes = 2;
constexpr std::size_t kQ2Values = 64;
constexpr std::size_t kQ4Values = 32;

bool is_known(const sdk::TypeInfo& type) {
  if (type.type < 0 || type.type >= GGML_TYPE_COUNT) return false;
  const ggml_type_traits* traits = ggml_get_type_traits(static_cast<ggml_type>(type.type));
  return traits->blck_size == type.block_values && traits->type_size == type.block_bytes;
}

/// Both start a block with its scale. Q2_0 then has 1 + each multiple, four to a byte; Q4_0 has
/// 8 + each, the first half of the block in the low halves of its bytes.
Bytes q2_as_q4(const Bytes& stored) {
  Bytes wide;
  wide.reserve(2 * stored.size());
  for (auto block = stored.begin(); block != stored.end(); block += kScaleBytes + kQ2Values / 4) {
    const auto code = [&](std::size_t i) {
      return (std::to_integer<int>(block[kScaleBytes + i / 4]) >> i % 4 * 2 & 3) + 7;
    };
    for (std::size_t first = 0; first < kQ2Values; first += kQ4Values) {
      wide.insert(wide.end(), block, block + kScaleBytes);
      for (std::size_t i = first; i < first + kQ4Values / 2; ++i) {
        wide.push_back(static_cast<std::byte>(code(i) | code(i + kQ4Values / 2) << 4));
      }
    }
  }
  return wide;
}

}  // namespace

ggml_type held_type(const sdk::TypeInfo& type, const std::string& tensor_name) {
  if (is_known(type)) return static_cast<ggml_type>(type.type);
  if (type.name == "Q2_0" && type.block_values == kQ2Values) return GGML_TYPE_Q4_0;
  throw sdk::Failure("tensor " + tensor_name + " is " + std::string(type.name) + ", which ggml " +
                         ggml_version() + " lacks; take a file of other types, or the cpu backend",
                     REPRISE_UNSUPPORTED);
}

Bytes as_held(const sdk::Tensor& tensor, Bytes stored) {
  if (is_known(tensor.type())) return stored;
  return q2_as_q4(stored);
}

void decode(const sdk::Tensor& tensor, Bytes stored, std::span<float> values) {
  const ggml_type type = held_type(tensor);
  const Bytes held = as_held(tensor, std::move(stored));
  if (type == GGML_TYPE_F32) {
    std::memcpy(values.data(), held.data(), values.size_bytes());
    return;
  }
  ggml_get_type_traits(type)->to_float(held.data(), values.data(), std::ssize(values));
}

}  // namespace reprise::ggml
