#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::test {

template <class Number>
std::string raw(Number value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Writes GGUF files, wrong ones too.
struct GgufBuilder {
  struct Tensor {
    std::string name;
    std::vector<std::uint64_t> extents;  ///< Innermost first, as in the file.
    std::uint32_t type = 0;
    std::uint64_t offset = 0;
  };

  std::uint32_t version = 3;
  std::size_t alignment = 32;
  std::map<std::string, std::string> values = {{"general.architecture", text("tiny")}};
  std::vector<Tensor> tensors;
  std::string data;

  static std::string counted(std::string_view bytes) {
    return raw<std::uint64_t>(bytes.size()).append(bytes);
  }
  static std::string text(std::string_view value) { return raw(8U) + counted(value); }
  static std::string whole(std::uint32_t value) { return raw(4U) + raw(value); }
  static std::string real(float value) { return raw(6U) + raw(value); }
  static std::string flag(bool value) { return raw(7U) + raw(value); }
  static std::string list_of(std::uint32_t type, std::uint64_t count) {
    return raw(9U) + raw(type) + raw(count);
  }
  static std::string texts(const std::vector<std::string>& items) {
    std::string bytes = list_of(8, items.size());
    for (const std::string& item : items) bytes += counted(item);
    return bytes;
  }
  static std::string integers(const std::vector<std::int32_t>& items) {
    std::string bytes = list_of(5, items.size());
    for (const std::int32_t item : items) bytes += raw(item);
    return bytes;
  }

  std::string bytes() const {
    std::string file = "GGUF" + raw(version) + raw<std::uint64_t>(tensors.size()) +
                       raw<std::uint64_t>(values.size());
    for (const auto& [key, value] : values) file.append(counted(key)).append(value);
    for (const Tensor& tensor : tensors) {
      file += counted(tensor.name) + raw<std::uint32_t>(tensor.extents.size());
      for (const std::uint64_t extent : tensor.extents) file += raw(extent);
      file += raw(tensor.type) + raw(tensor.offset);
    }
    file.resize((file.size() + alignment - 1) / alignment * alignment);
    return file + data;
  }
};

}  // namespace reprise::test
