// The weight types, and a view of a host's tensor.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "error.hpp"
#include "half.hpp"
#include "tensor.h"

namespace reprise::sdk {

struct TypeInfo {
  reprise_type type;
  std::string_view name;
  std::uint32_t block_values;
  std::uint32_t block_bytes;

  constexpr bool is_float() const { return block_values == 1; }
  constexpr std::uint64_t bytes(std::uint64_t values) const {
    return values / block_values * block_bytes;
  }
};

inline constexpr std::array<TypeInfo, 24> kTypes = {{
    {REPRISE_F32, "F32", 1, 4},           {REPRISE_F16, "F16", 1, 2},
    {REPRISE_BF16, "BF16", 1, 2},         {REPRISE_Q8_0, "Q8_0", 32, 34},
    {REPRISE_Q4_0, "Q4_0", 32, 18},       {REPRISE_Q5_0, "Q5_0", 32, 22},
    {REPRISE_Q5_1, "Q5_1", 32, 24},       {REPRISE_Q4_K, "Q4_K", 256, 144},
    {REPRISE_Q5_K, "Q5_K", 256, 176},     {REPRISE_Q6_K, "Q6_K", 256, 210},
    {REPRISE_Q4_1, "Q4_1", 32, 20},       {REPRISE_Q2_K, "Q2_K", 256, 84},
    {REPRISE_Q3_K, "Q3_K", 256, 110},     {REPRISE_IQ4_NL, "IQ4_NL", 32, 18},
    {REPRISE_IQ4_XS, "IQ4_XS", 256, 136}, {REPRISE_IQ3_XXS, "IQ3_XXS", 256, 98},
    {REPRISE_IQ3_S, "IQ3_S", 256, 110},   {REPRISE_IQ2_S, "IQ2_S", 256, 82},
    {REPRISE_IQ2_XS, "IQ2_XS", 256, 74},  {REPRISE_IQ2_XXS, "IQ2_XXS", 256, 66},
    {REPRISE_IQ1_M, "IQ1_M", 256, 56},    {REPRISE_IQ1_S, "IQ1_S", 256, 50},
    {REPRISE_Q2_0, "Q2_0", 64, 18},       {REPRISE_MXFP4, "MXFP4", 32, 17},
}};

/// Null for a type that this SDK does not know.
constexpr const TypeInfo* find_type(reprise_type type) {
  for (const TypeInfo& info : kTypes) {
    if (info.type == type) return &info;
  }
  return nullptr;
}

/// Cheap to copy, and valid as long as the reprise_tensor.
class Tensor {
 public:
  explicit Tensor(const reprise_tensor* tensor) : tensor_(tensor) {}

  const reprise_tensor* get() const { return tensor_; }
  std::string name() const { return view().name; }
  std::span<const std::uint64_t> shape() const { return {view().shape, view().rank}; }
  std::uint64_t columns() const { return shape().empty() ? 1 : shape().back(); }
  std::uint64_t rows() const {
    std::uint64_t rows = 1;
    const std::span<const std::uint64_t> extents = shape();
    for (std::size_t axis = 0; axis + 1 < extents.size(); ++axis) rows *= extents[axis];
    return rows;
  }
  std::uint64_t row_bytes() const { return type().bytes(columns()); }

  const TypeInfo& type() const {
    if (const TypeInfo* info = find_type(view().type)) return *info;
    throw Failure("tensor " + name() + " has type " + std::to_string(view().type) +
                      ", which is newer than this plugin; update the plugin",
                  REPRISE_UNSUPPORTED);
  }

  void read(std::uint64_t first_row, std::uint64_t row_count, void* destination) const {
    checked(view().read, tensor_, first_row, row_count, destination);
  }

  /// All the values of an F32, F16 or BF16 tensor.
  std::vector<float> floats() const { return floats(0, rows()); }
  /// Those of some of its rows.
  std::vector<float> floats(std::uint64_t first_row, std::uint64_t row_count) const {
    if (!type().is_float()) {
      throw Failure("tensor " + name() + " is " + std::string(type().name) +
                    " but must be F32, F16 or BF16; quantize the model again");
    }
    std::vector<float> values(row_count * columns());
    if (view().type == REPRISE_F32) {
      read(first_row, row_count, values.data());
      return values;
    }
    std::vector<std::uint16_t> halves(values.size());
    read(first_row, row_count, halves.data());
    std::transform(halves.begin(), halves.end(), values.begin(),
                   view().type == REPRISE_F16 ? from_f16 : from_bf16);
    return values;
  }

 private:
  /// It is read anew each time, because the host may change a type between `describe` and `load`.
  reprise_tensor view() const { return read_sized(tensor_); }

  const reprise_tensor* tensor_;
};

}  // namespace reprise::sdk
