#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "core/chat/reply/bytes.hpp"
#include "core/chat/reply/call_reader.hpp"
#include "core/lib/grammar/xml_value.hpp"

namespace reprise::reply {
namespace {

using grammar::XmlValueEnd;

std::string escaped(std::string_view text) {
  std::string json;
  for (const char byte : text) {
    if (byte != kTokenFlag) append_escaped(json, byte);
  }
  return json;
}

class XmlCall final : public CallReader, private grammar::XmlContext {
 public:
  XmlCall(const grammar::XmlTags& tags, const ToolSchemas& tools) : tags_(tags), tools_(tools) {}

  Status push(char byte) override {
    if (state_ == State::name || state_ == State::key) return in_label(byte);
    if (state_ == State::value) return in_value(byte);
    if (held_.empty() && is_space(byte)) return Status::more;
    held_ += byte;
    if (state_ == State::start) {
      if (held_ == tags_.function_open) return enter(State::name);
      return tags_.function_open.starts_with(held_) ? Status::more : Status::bad;
    }
    if (held_ == tags_.key_open) return enter(State::key);
    if (held_ == tags_.call_close) overrun_ = Overrun::marker;
    if (held_ == tags_.function_close || held_ == tags_.call_close) return Status::done;
    const bool goes_on = tags_.key_open.starts_with(held_) ||
                         tags_.function_close.starts_with(held_) ||
                         tags_.call_close.starts_with(held_);
    return goes_on ? Status::more : Status::bad;
  }

  /// A reply that ends after a value may have been meant to go on, unless nothing is lacking.
  bool finish() override {
    if (state_ != State::value || !end_.ends_with_reply(tags_)) return false;
    const auto is_needed = [&](std::string_view name) { return parameters_.needs(name); };
    if (trim(end_.held()) == tags_.value_close && std::ranges::any_of(awaited_, is_needed)) {
      return false;
    }
    end_value();
    return !has_swallowed();
  }

  Overrun overrun() const override { return overrun_; }
  bool begun() const override {
    return tags_.function_open.empty() ? !name_.empty() : state_ != State::start;
  }
  std::string_view name() const override { return name_; }
  std::string_view arguments() const override { return arguments_; }

 private:
  enum class State { start, name, first_tag, key, value };

  const grammar::XmlTags& tags() const override { return tags_; }
  bool awaits(std::string_view name, bool whole) const override {
    const auto found = awaited_.lower_bound(name);
    return found != awaited_.end() && (whole ? *found == name : found->starts_with(name));
  }

  Status enter(State state) {
    state_ = state;
    held_.clear();
    return Status::more;
  }

  Status in_label(char byte) {
    const std::string& end = state_ == State::key ? tags_.key_close : tags_.name_close;
    if (end.empty()) return in_open_name(byte);
    // White space may part two tags that the template writes together.
    const std::size_t seam =
        end.find("><") != end.npos ? end.find("><") : end.find(std::string{'>', kTokenFlag});
    if (seam != end.npos && is_space(byte) && held_.ends_with(end.substr(0, seam + 1)))
      return Status::more;
    held_ += byte;
    if (held_.ends_with(end)) return end_label(held_.substr(0, held_.size() - end.size()));
    const bool breaks_line = byte == '\n' && end.find(byte) == end.npos;
    return breaks_line || held_.size() >= kMaxNameBytes + end.size() ? Status::bad : Status::more;
  }

  /// A name that no tag closes ends with its line, or at the next tag.
  Status in_open_name(char byte) {
    if (byte == '\n' || byte == tags_.key_open.front() || byte == tags_.call_close.front()) {
      const bool is_prose = trim(held_).find(' ') != held_.npos;
      return is_prose || end_label(held_) == Status::bad ? Status::bad : push(byte);
    }
    held_ += byte;
    return held_.size() > kMaxNameBytes ? Status::bad : Status::more;
  }

  Status end_label(const std::string& written) {
    std::string_view label = trim(written);
    if (label.size() > 2 && label.front() == '"' && label.back() == '"') {
      label = label.substr(1, label.size() - 2);
    }
    if (label.empty() || label.find(kTokenFlag) != label.npos) return Status::bad;
    if (state_ == State::key) return begin_value(std::string(label));
    name_ = label;
    parameters_ = tools_.parameters(name_);
    for (const std::string_view key : parameters_.declared()) {
      if (grammar::is_plain_name(key)) awaited_.insert(key);
    }
    return enter(State::first_tag);
  }

  Status begin_value(std::string key) {
    if (!seen_.insert(key).second) return Status::bad;
    awaited_.erase(key);
    key_ = std::move(key);
    schema_ = parameters_.property(key_);
    end_ = XmlValueEnd(key_);
    if (schema_.only_strings()) add_member("\"");
    return enter(State::value);
  }

  void add_member(const std::string& json) {
    arguments_ += (arguments_.size() > 1 ? ", \"" : "\"") + escaped(key_) + "\": " + json;
  }

  Status in_value(char byte) {
    if (end_.skips(byte, *this)) return Status::more;
    const XmlValueEnd::Ending ending = end_.push(byte, *this, &value_);
    // A string need not wait for its end.
    if (schema_.only_strings()) arguments_ += escaped(std::exchange(value_, {}));
    if (!ending.complete) return Status::more;
    const bool is_garbled = end_.has_garbled_tag(tags_);
    end_value();
    if (is_garbled) return Status::bad;
    if (ending.tags == XmlValueEnd::kNextParameter) return enter(State::key);
    if (ending.tags == XmlValueEnd::kAwaitedParameter) {
      return begin_value(std::string(end_.awaited_name(tags_)));
    }
    if (ending.tags == XmlValueEnd::kCallClosed) overrun_ = Overrun::marker;
    return has_swallowed() ? Status::bad : Status::done;
  }

  /// Whether a value opens, in a way that has not ended it, a parameter that the call lacks.
  bool has_swallowed() const {
    const std::string_view all = arguments_;
    if (all.find(escaped(tags_.call_start())) != all.npos) return false;  // It is text about calls.
    // A tag such as <parameter=KEY> may also have been written as <parameter name="KEY">.
    std::string tag = escaped(tags_.key_open);
    std::vector<std::string_view> leads{""};
    if (tag.size() > 1 && tag.ends_with('=')) {
      tag.pop_back();
      leads = {"=", R"( name=\")"};
    }
    const std::string name_ends = escaped(tags_.key_close).substr(0, 1) + '\\';
    for (auto at = all.find(tag); at != all.npos; at = all.find(tag, at + 1)) {
      const std::string_view rest = all.substr(at + tag.size(), 2 * kMaxNameBytes);
      for (const std::string_view lead : leads) {
        if (!rest.starts_with(lead)) continue;
        const std::string_view name = rest.substr(lead.size());
        if (awaits(name.substr(0, name.find_first_of(name_ends)), true)) return true;
      }
    }
    return false;
  }

  void end_value() {
    const std::string value = without_flags(std::exchange(value_, {}));
    if (schema_.only_strings()) {
      arguments_ += '"';
    } else if (schema_.allows_strings() || !says_nothing(value, parameters_, key_)) {
      // Where a string would do, text counts as another type only if it is spelled exactly so, or
      // is a list or an object that the schema names. A value of the wrong type is given as a
      // string, so that the tool can say what it wanted.
      const bool is_nested = trim(value).find_first_of("[{") == 0 && !schema_.allows_any_type();
      const bool may_be_typed = !schema_.allows_strings() || is_nested || schema_.typed(value);
      const auto typed = may_be_typed ? spell_typed(value, schema_) : std::nullopt;
      add_member(typed.value_or('"' + escaped(value) + '"'));
    }
  }

  const grammar::XmlTags& tags_;
  const ToolSchemas& tools_;
  State state_ = tags_.function_open.empty() ? State::name : State::start;
  Overrun overrun_ = Overrun::none;
  std::string held_;  ///< A tag, outside values.
  std::string name_;
  Schema parameters_;
  std::set<std::string_view> awaited_;
  std::set<std::string> seen_;
  std::string arguments_ = "{";

  std::string key_;
  Schema schema_;
  XmlValueEnd end_;
  std::string value_;
};

}  // namespace

std::unique_ptr<CallReader> read_xml_call(const grammar::XmlTags& tags, const ToolSchemas& tools) {
  return std::make_unique<XmlCall>(tags, tools);
}

}  // namespace reprise::reply
