// The kernels in a folder, under the names that mlir-aie gives them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace reprise::xdna {

/// C[tokens, outputs] = A[tokens, inputs] * B[inputs, outputs], from int8 to int32, all row by row.
struct Shape {
  std::size_t tokens;
  std::size_t inputs;
  std::size_t outputs;

  std::size_t a_bytes() const { return tokens * inputs; }
  std::size_t b_bytes() const { return inputs * outputs; }
  std::size_t c_bytes() const { return tokens * outputs * sizeof(std::int32_t); }
  /// Such as "256x1024x1024".
  std::string name() const;
};

struct KernelFile {
  Shape shape;
  std::filesystem::path xclbin;
  std::filesystem::path instructions;
};

/// In the order of their names. Throws if there is none, or if one lacks its instructions or has a
/// shape that is no multiple of its tiles.
std::vector<KernelFile> find_kernels(const std::filesystem::path& folder);

/// From raw words, or from one word a line in hexadecimal. Throws.
std::vector<std::uint32_t> read_instructions(const std::filesystem::path& file);

}  // namespace reprise::xdna
