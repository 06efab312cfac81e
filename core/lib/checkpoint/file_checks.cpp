#include "core/lib/checkpoint/file_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/stored_types.hpp"

namespace reprise {
namespace {

void check_shape(const std::string& name, const StoredTensor& tensor) {
  constexpr std::uint64_t kMaxValues = 1ULL << 48;  // so that no size in bytes can overflow
  const auto damaged = [&](std::string_view fault) {
    refuse_damaged(tensor.file->path(), fmt::format("tensor {} {}", quote(name), fault));
  };
  if (tensor.shape.size() > kMaxTensorRank) damaged("has too many dimensions");
  std::uint64_t values = 1;
  for (const std::uint64_t extent : tensor.shape) {
    if (extent == 0 || extent > kMaxValues / values) damaged("has an impossible shape");
    values *= extent;
  }
  const sdk::TypeInfo& type = stored_type(tensor.type);
  const std::uint64_t columns = tensor.shape.empty() ? 1 : tensor.shape.back();
  if (columns % type.block_values != 0) {
    damaged(fmt::format("has rows of {} values, but a {} block holds {}", columns, type.name,
                        type.block_values));
  }
}

}  // namespace

void refuse_file(const std::filesystem::path& path, std::string_view fault) {
  throw Error(fmt::format("{} {}", printable(path.string()), fault));
}

void refuse_damaged(const std::filesystem::path& path, std::string_view cause) {
  refuse_file(path, fmt::format("is damaged: {}; download or convert the model again", cause));
}

void refuse_truncated(const File& file, std::string_view part) {
  refuse_file(file.path(),
              fmt::format("is truncated: it ends after {} bytes, before the end of {}; download or "
                          "copy it again",
                          file.size(), part));
}

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

std::string first_bytes(const File& file, std::size_t count) {
  std::string bytes(std::min<std::uint64_t>(count, file.size()), '\0');
  file.read(0, bytes.size(), bytes.data());
  return bytes;
}

void refuse_placeholder(const File& file) {
  const std::string start = first_bytes(file, 32);
  if (start.empty()) refuse_file(file.path(), "is empty; download or copy it again");
  if (start.starts_with("version https://git-lfs")) {
    refuse_file(file.path(),
                "is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository");
  }
  if (start.starts_with("<!DOCTYPE") || start.starts_with("<!doctype")) {
    refuse_file(file.path(), "is a web page; download the file that the page links to");
  }
}

std::uint64_t stored_bytes(const StoredTensor& tensor) {
  std::uint64_t values = 1;
  for (const std::uint64_t extent : tensor.shape) values *= extent;
  return stored_type(tensor.type).bytes(values);
}

const StoredTensor& add_tensor(TensorMap& tensors, const std::string& name, StoredTensor tensor) {
  const File& file = *tensor.file;
  if (tensors.size() == kMaxTensors) {
    refuse_damaged(file.path(), fmt::format("the model has over {} tensors", kMaxTensors));
  }
  if (name.size() > kMaxNameBytes || name != printable(name)) {
    refuse_damaged(file.path(), fmt::format("{} is no name for a tensor", quote(name)));
  }
  if (tensors.contains(name)) {
    refuse_damaged(file.path(), fmt::format("the model has tensor {} twice", quote(name)));
  }
  check_shape(name, tensor);
  if (tensor.offset > file.size() || stored_bytes(tensor) > file.size() - tensor.offset) {
    refuse_truncated(file, "tensor " + quote(name));
  }
  return tensors.emplace(name, std::move(tensor)).first->second;
}

void refuse_overlap(const TensorMap& tensors) {
  std::vector<const TensorMap::value_type*> order;
  order.reserve(tensors.size());
  for (const auto& entry : tensors) order.push_back(&entry);
  std::sort(order.begin(), order.end(), [](const auto* a, const auto* b) {
    return std::tie(a->second.file, a->second.offset) < std::tie(b->second.file, b->second.offset);
  });
  for (std::size_t i = 1; i < order.size(); ++i) {
    const auto& [first_name, first] = *order[i - 1];
    const auto& [second_name, second] = *order[i];
    if (first.file == second.file && first.offset + stored_bytes(first) > second.offset) {
      refuse_damaged(first.file->path(), fmt::format("tensors {} and {} overlap", quote(first_name),
                                                     quote(second_name)));
    }
  }
}

}  // namespace reprise
