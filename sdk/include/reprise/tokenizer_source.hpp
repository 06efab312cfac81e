// A tokenizer's view of a checkpoint: its keys and a folder's files. tokenizer.h has the contract.
// Nothing that these classes give may be kept after `open` has returned.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "error.hpp"
#include "tokenizer.h"

namespace reprise::sdk {

/// A value in a JSON file. What is absent reads as null, so look-ups can be chained.
class JsonNode {
 public:
  JsonNode() = default;
  JsonNode(const reprise_tokenizer_source* source, const reprise_json_node* node,
           std::string_view name = {})
      : source_(source), node_(node), name_(name) {
    if (node != nullptr) source->json_facts(node, &facts_);
  }

  bool is_null() const { return facts_.kind == REPRISE_JSON_NULL; }
  bool is_string() const { return facts_.kind == REPRISE_JSON_STRING; }
  bool is_array() const { return facts_.kind == REPRISE_JSON_ARRAY; }
  bool is_object() const { return facts_.kind == REPRISE_JSON_OBJECT; }

  /// The name under which an object holds this value.
  std::string_view name() const { return name_; }
  /// A string's bytes. It is empty for any other value.
  std::string_view text() const { return {facts_.text, is_string() ? facts_.count : 0}; }
  std::optional<double> number() const {
    return facts_.kind == REPRISE_JSON_NUMBER ? std::optional(facts_.number) : std::nullopt;
  }
  /// A boolean's value, or `otherwise` for any other value.
  bool flag(bool otherwise = false) const {
    return facts_.kind == REPRISE_JSON_BOOLEAN ? facts_.number != 0 : otherwise;
  }

  /// The number of an array's items or an object's members. It is 0 for any other value.
  std::size_t size() const { return is_array() || is_object() ? facts_.count : 0; }
  /// An array's item or an object's member, in constant time.
  JsonNode at(std::size_t index) const {
    if (index >= size()) return {};
    const char* name = nullptr;
    std::size_t length = 0;
    const reprise_json_node* item = source_->json_item(node_, index, &name, &length);
    return {source_, item, {name, length}};
  }
  /// An object's member. The time is linear in their number, so walk a large object with `at`.
  JsonNode operator[](std::string_view name) const {
    for (std::size_t index = 0; is_object() && index < size(); ++index) {
      if (const JsonNode member = at(index); member.name() == name) return member;
    }
    return {};
  }

 private:
  const reprise_tokenizer_source* source_ = nullptr;
  const reprise_json_node* node_ = nullptr;
  std::string_view name_;
  reprise_json_facts facts_ = sized<reprise_json_facts>();
};

class TokenizerSource {
 public:
  explicit TokenizerSource(const reprise_tokenizer_source* source) : source_(source) {
    if (!REPRISE_HAS(source, reprise_tokenizer_source, json_item)) {
      throw Failure("the host's reprise_tokenizer_source is too short; update Reprise");
    }
  }

  bool is_gguf() const { return source_->format == REPRISE_FORMAT_GGUF; }
  std::string architecture() const { return source_->architecture; }
  /// The path of the file or folder, for messages.
  std::string path() const { return source_->path; }

  bool has_key(const std::string& key) const {
    std::size_t count = 0;
    return source_->find_key(source_, key.c_str(), &count) != REPRISE_KEY_ABSENT;
  }

  /// A key's list, or nothing if the key is absent or holds texts.
  std::optional<std::span<const double>> numbers(const std::string& key) const {
    std::size_t count = 0;
    if (source_->find_key(source_, key.c_str(), &count) != REPRISE_KEY_NUMBERS) return {};
    return std::span(source_->numbers(source_, key.c_str()), count);
  }

  /// A key's list, or nothing if the key is absent or holds numbers.
  std::optional<std::vector<std::string_view>> texts(const std::string& key) const {
    std::size_t count = 0;
    if (source_->find_key(source_, key.c_str(), &count) != REPRISE_KEY_TEXTS) return {};
    std::vector<const char*> starts(count);
    std::vector<std::size_t> lengths(count);
    source_->texts(source_, key.c_str(), starts.data(), lengths.data());
    std::vector<std::string_view> found(count);
    for (std::size_t i = 0; i < count; ++i) found[i] = {starts[i], lengths[i]};
    return found;
  }

  bool has_file(const std::string& name) const {
    return source_->has_file(source_, name.c_str()) != 0;
  }

  /// Throws Failure, with a message for the user, if the file cannot be had.
  std::string_view read_file(const std::string& name) const {
    const char* bytes = nullptr;
    std::size_t length = 0;
    checked(source_->read_file, source_, name.c_str(), &bytes, &length);
    return {bytes, length};
  }

  /// Throws Failure, with a message for the user, unless the file holds a JSON object.
  JsonNode read_json(const std::string& name) const {
    const reprise_json_node* root = nullptr;
    checked(source_->read_json, source_, name.c_str(), &root);
    return {source_, root};
  }

 private:
  const reprise_tokenizer_source* source_;
};

}  // namespace reprise::sdk
