#include "core/chat/tokenizer/checkpoint_view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <reprise/error.hpp>

#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/file_checks.hpp"
#include "core/lib/checkpoint/hugging_face.hpp"

namespace reprise {
namespace {

constexpr std::uint64_t kMaxTokenizerFileBytes = 64U << 20;

const Json& json_of(const reprise_json_node* node) { return *reinterpret_cast<const Json*>(node); }

const reprise_json_node* node_of(const Json& value) {
  return reinterpret_cast<const reprise_json_node*>(&value);
}

reprise_json_facts facts_of(const Json& value) {
  if (value.is_boolean()) {
    return {.kind = REPRISE_JSON_BOOLEAN, .number = value.get<bool>() ? 1.0 : 0.0};
  }
  if (value.is_number()) return {.kind = REPRISE_JSON_NUMBER, .number = value.get<double>()};
  if (const auto* text = value.get_ptr<const std::string*>()) {
    return {.kind = REPRISE_JSON_STRING, .text = text->data(), .count = text->size()};
  }
  if (value.is_array()) return {.kind = REPRISE_JSON_ARRAY, .count = value.size()};
  if (value.is_object()) return {.kind = REPRISE_JSON_OBJECT, .count = value.size()};
  return {.kind = REPRISE_JSON_NULL};
}

}  // namespace

struct CheckpointView::Calls {
  using Source = reprise_tokenizer_source;

  static CheckpointView& view(const Source* source) {
    return *static_cast<CheckpointView*>(source->context);
  }

  static std::int32_t find_key(const Source* source, const char* key, std::size_t* count) {
    const auto* numbers = view(source).checkpoint_.numbers(key);
    const auto* texts = view(source).checkpoint_.texts(key);
    *count = numbers != nullptr ? numbers->size() : texts != nullptr ? texts->size() : 0;
    if (numbers != nullptr) return REPRISE_KEY_NUMBERS;
    return texts != nullptr ? REPRISE_KEY_TEXTS : REPRISE_KEY_ABSENT;
  }

  static const double* numbers(const Source* source, const char* key) {
    const auto* list = view(source).checkpoint_.numbers(key);
    return list != nullptr ? list->data() : nullptr;
  }

  static void texts(const Source* source, const char* key, const char** starts,
                    std::size_t* lengths) {
    const auto* list = view(source).checkpoint_.texts(key);
    for (std::size_t i = 0; list != nullptr && i < list->size(); ++i) {
      starts[i] = (*list)[i].data();
      lengths[i] = (*list)[i].size();
    }
  }

  // A plugin may take the name from a file of the model, so it must not lead out of the folder.
  static std::int32_t has_file(const Source* source, const char* name) {
    const std::filesystem::path relative = name;
    return source->format == REPRISE_FORMAT_HUGGING_FACE && relative.is_relative() &&
           std::count(relative.begin(), relative.end(), "..") == 0 &&
           is_present(view(source).checkpoint_.path / relative);
  }

  static std::filesystem::path locate(const Source* source, const char* name) {
    const std::filesystem::path& folder = view(source).checkpoint_.path;
    if (has_file(source, name) != 0) return folder / name;
    refuse_file(folder, fmt::format("has no {}; download the whole model", printable(name)));
  }

  static reprise_status read_file(const Source* source, const char* name, const char** bytes,
                                  std::size_t* length, reprise_error* error) {
    return sdk::guarded(error, [&] {
      std::string& held = view(source).files_[name];
      if (held.empty()) held = read_model_file(locate(source, name), kMaxTokenizerFileBytes);
      *bytes = held.data();
      *length = held.size();
    });
  }

  static reprise_status read_json(const Source* source, const char* name,
                                  const reprise_json_node** root, reprise_error* error) {
    return sdk::guarded(error, [&] {
      std::unique_ptr<const Json>& held = view(source).documents_[name];
      if (!held) {
        held = std::make_unique<Json>(read_json_file(locate(source, name), kMaxTokenizerFileBytes));
      }
      *root = node_of(*held);
    });
  }

  static void json_facts(const reprise_json_node* node, reprise_json_facts* room) {
    sdk::write_sized(facts_of(json_of(node)), room);
  }

  static const reprise_json_node* json_item(const reprise_json_node* node, std::size_t index,
                                            const char** name, std::size_t* name_length) {
    const Json& value = json_of(node);
    *name = "";
    *name_length = 0;
    if (!value.is_structured() || index >= value.size()) return nullptr;
    if (value.is_array()) return node_of(value[index]);
    const auto& [key, item] = *(value.get_ref<const Json::object_t&>().begin() + index);
    *name = key.data();
    *name_length = key.size();
    return node_of(item);
  }
};

CheckpointView::CheckpointView(const Checkpoint& checkpoint)
    : checkpoint_(checkpoint),
      printable_path_(printable(checkpoint.path.string())),
      source_{.size = sizeof source_,
              .format = checkpoint.format,
              .architecture = checkpoint.architecture.c_str(),
              .path = printable_path_.c_str(),
              .context = this,
              .find_key = Calls::find_key,
              .numbers = Calls::numbers,
              .texts = Calls::texts,
              .has_file = Calls::has_file,
              .read_file = Calls::read_file,
              .read_json = Calls::read_json,
              .json_facts = Calls::json_facts,
              .json_item = Calls::json_item} {}

CheckpointView::~CheckpointView() = default;

}  // namespace reprise
