#include "core/lib/checkpoint/safetensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/hugging_face.hpp"
#include "core/lib/checkpoint/stored_types.hpp"

namespace reprise {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMaxListBytes = 32U << 20;  // of a header or an index

std::string read_header(const File& file) {
  std::uint64_t length = 0;
  if (file.size() < sizeof length) refuse_truncated(file, "its header");
  file.read(0, sizeof length, &length);
  if (length > kMaxListBytes) {
    refuse_damaged(file.path(), "its header claims over " + format_size(kMaxListBytes));
  }
  if (length > file.size() - sizeof length) refuse_truncated(file, "its header");
  std::string header(length, '\0');
  file.read(sizeof length, length, header.data());
  return header;
}

bool is_list_of_counts(const Json& list) {
  return list.is_array() && std::all_of(list.begin(), list.end(),
                                        [](const Json& item) { return item.is_number_unsigned(); });
}

reprise_type type_named(const File& file, const std::string& tensor, const std::string& dtype) {
  for (const sdk::TypeInfo& info : sdk::kTypes) {
    if (info.is_float() && info.name == dtype) return info.type;
  }
  for (const sdk::TypeInfo& info : kFolderTypes) {
    if (info.block_values == 1 && info.name == dtype) return info.type;
  }
  refuse_file(file.path(), fmt::format("holds tensor {} as type {}, which is not supported; use "
                                       "the model's BF16 or FP8 E4M3 folder, or a GGUF file",
                                       quote(tensor), quote(dtype)));
}

void add_entry(const std::shared_ptr<const File>& file, std::uint64_t data_start,
               const std::string& name, const Json& entry, TensorMap& tensors) {
  const Json& dtype = member(entry, "dtype");
  const Json& shape = member(entry, "shape");
  const Json& offsets = member(entry, "data_offsets");
  if (!dtype.is_string() || !is_list_of_counts(shape) || !is_list_of_counts(offsets) ||
      offsets.size() != 2) {
    refuse_damaged(file->path(),
                   fmt::format("tensor {} lacks a valid type, shape or offsets", quote(name)));
  }
  const auto begin = offsets.front().get<std::uint64_t>();
  if (begin > file->size()) refuse_truncated(*file, "tensor " + quote(name));
  const std::uint64_t bytes =
      stored_bytes(add_tensor(tensors, name,
                              {.type = type_named(*file, name, dtype.get<std::string>()),
                               .shape = shape.get<std::vector<std::uint64_t>>(),
                               .file = file,
                               .offset = data_start + begin}));
  if (offsets.back().get<std::uint64_t>() != begin + bytes) {
    refuse_damaged(file->path(),
                   fmt::format("the offsets of tensor {} do not fit its shape", quote(name)));
  }
}

void add_file(const fs::path& path, TensorMap& tensors) {
  const auto file = std::make_shared<const File>(path);
  refuse_placeholder(*file);
  const std::string text = read_header(*file);
  const Json header = parse_json(text, "the header of " + printable(path.string()));
  if (!header.is_object()) refuse_damaged(path, "its header is not a JSON object");
  if (member(member(header, "__metadata__"), "format") == "mlx") {
    refuse_file(
        path, "holds MLX weights, which are not supported; use the original model or a GGUF file");
  }
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name == "__metadata__") continue;
    add_entry(file, sizeof(std::uint64_t) + text.size(), name, entry, tensors);
  }
}

bool is_file_name(const std::string& name) {
  return !name.empty() && name.size() <= kMaxNameBytes && name.find('/') == std::string::npos &&
         name == printable(name);
}

}  // namespace

TensorMap read_safetensors(const fs::path& file) {
  TensorMap tensors;
  add_file(file, tensors);
  refuse_overlap(tensors);
  return tensors;
}

TensorMap read_safetensors_shards(const fs::path& index) {
  const Json document = read_json_file(index, kMaxListBytes);
  const Json& places = member(document, "weight_map");
  if (!places.is_object() || places.empty()) refuse_damaged(index, "it has no weight_map");

  TensorMap tensors;
  std::set<std::string> opened;
  for (const auto& [name, place] : places.get_ref<const Json::object_t&>()) {
    const std::string shard = place.is_string() ? place.get<std::string>() : "";
    if (!is_file_name(shard)) {
      refuse_damaged(index,
                     fmt::format("it places tensor {} in {}, which is no file of this folder",
                                 quote(name), quote(shard)));
    }
    const fs::path path = index.parent_path() / shard;
    if (opened.insert(shard).second) {
      if (!is_present(path)) refuse_file(path, "is missing; download the model's other shards");
      add_file(path, tensors);
    }
    const auto found = tensors.find(name);
    if (found == tensors.end() || found->second.file->path() != path) {
      refuse_damaged(index, fmt::format("it places tensor {} in {}, which does not hold it",
                                        quote(name), quote(shard)));
    }
  }
  refuse_overlap(tensors);
  return tensors;
}

}  // namespace reprise
