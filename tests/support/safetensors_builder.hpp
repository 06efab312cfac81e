#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tests/support/gguf_builder.hpp"

namespace reprise::test {

struct SavedTensor {
  std::string dtype;
  std::vector<std::uint64_t> shape;
  std::string bytes;
};
using SavedTensors = std::map<std::string, SavedTensor>;

inline std::string safetensors_file(const SavedTensors& tensors) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    header +=
        fmt::format(R"(,"{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", name,
                    tensor.dtype, tensor.shape, data.size(), data.size() + tensor.bytes.size());
    data += tensor.bytes;
  }
  return GgufBuilder::counted(header + "}") + data;
}

}  // namespace reprise::test
