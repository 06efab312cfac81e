#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "core/chat/reply/call_reader.hpp"
#include "core/chat/reply/spaces.hpp"
#include "core/lib/grammar/xml_value.hpp"

namespace reprise::reply {
namespace {

std::string escaped(std::string_view text) {
  std::string json;
  for (const char byte : text) append_escaped(json, byte);
  return json;
}

class XmlCall final : public CallReader, private XmlContext {
 public:
  XmlCall(const CallSyntax& syntax, const ToolSchemas& tools) : syntax_(syntax), tools_(tools) {}

  Status push(char byte) override {
    if (state_ == State::name || state_ == State::key) return in_label(byte);
    if (state_ == State::value) return in_value(byte);
    if (held_.empty() && is_space(byte)) return Status::more;
    held_ += byte;
    if (state_ == State::start) {
      if (held_ == kFunction) return enter(State::name);
      return kFunction.starts_with(held_) ? Status::more : Status::bad;
    }
    if (held_ == kParameter) return enter(State::key);
    if (held_ == closer()) overrun_ = Overrun::marker;
    if (held_ == kFunctionEnd || held_ == closer()) return Status::done;
    const bool goes_on = kParameter.starts_with(held_) || kFunctionEnd.starts_with(held_) ||
                         closer().starts_with(held_);
    return goes_on ? Status::more : Status::bad;
  }

  /// A reply that ends after a value may have been meant to go on, unless nothing is lacking.
  bool finish() override {
    if (state_ != State::value || !end_.ends_with_reply()) return false;
    const auto is_needed = [&](std::string_view name) { return parameters_.needs(name); };
    if (strip(end_.held()) == kParameterEnd && std::ranges::any_of(awaited_, is_needed)) {
      return false;
    }
    end_value();
    return !has_swallowed();
  }

  Overrun overrun() const override { return overrun_; }
  bool begun() const override { return state_ != State::start; }
  std::string_view name() const override { return name_; }
  std::string_view arguments() const override { return arguments_; }

 private:
  enum class State { start, name, first_tag, key, value };

  bool padded() const override { return syntax_.after_key != ">"; }
  std::string_view closer() const override { return syntax_.close; }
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
    if (byte != '>') {
      held_ += byte;
      return byte == '\n' || held_.size() > kMaxNameBytes ? Status::bad : Status::more;
    }
    std::string_view label = strip(held_);
    if (label.size() > 2 && label.front() == '"' && label.back() == '"') {
      label = label.substr(1, label.size() - 2);
    }
    if (label.empty()) return Status::bad;
    if (state_ == State::key) return begin_value(std::string(label));
    name_ = label;
    parameters_ = tools_.parameters(name_);
    for (const std::string_view key : parameters_.declared()) {
      if (is_plain_name(key)) awaited_.insert(key);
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
    const bool is_garbled = end_.has_garbled_tag();
    end_value();
    if (is_garbled) return Status::bad;
    if (ending.tags == XmlValueEnd::kNextParameter) return enter(State::key);
    if (ending.tags == XmlValueEnd::kAwaitedParameter) {
      return begin_value(std::string(end_.awaited_name()));
    }
    if (ending.tags == XmlValueEnd::kCallClosed) overrun_ = Overrun::marker;
    return has_swallowed() ? Status::bad : Status::done;
  }

  /// Whether a value opens, in a way that has not ended it, a parameter that the call lacks.
  bool has_swallowed() const {
    constexpr std::string_view kTag = "<parameter";
    const std::string_view all = arguments_;
    if (all.find(kFunction) != all.npos) return false;  // It is text about calls.
    for (auto at = all.find(kTag); at != all.npos; at = all.find(kTag, at + 1)) {
      const std::string_view rest = all.substr(at + kTag.size(), 2 * kMaxNameBytes);
      for (const std::string_view lead : {"=", R"( name=\")"}) {
        if (!rest.starts_with(lead)) continue;
        const std::string_view name = rest.substr(lead.size());
        if (awaits(name.substr(0, name.find_first_of(">\\")), true)) return true;
      }
    }
    return false;
  }

  void end_value() {
    const std::string value = std::exchange(value_, {});
    if (schema_.only_strings()) {
      arguments_ += '"';
    } else if (schema_.allows_strings() || !says_nothing(value, parameters_, key_)) {
      // Where a string would do, text counts as another type only if it is spelled exactly so, or
      // is a list or an object that the schema names. A value of the wrong type is given as a
      // string, so that the tool can say what it wanted.
      const bool is_nested = strip(value).find_first_of("[{") == 0 && !schema_.allows_any_type();
      const bool may_be_typed = !schema_.allows_strings() || is_nested || schema_.typed(value);
      const auto typed = may_be_typed ? spell_typed(value, schema_) : std::nullopt;
      add_member(typed.value_or('"' + escaped(value) + '"'));
    }
  }

  const CallSyntax& syntax_;
  const ToolSchemas& tools_;
  State state_ = State::start;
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

std::unique_ptr<CallReader> read_xml_call(const CallSyntax& syntax, const ToolSchemas& tools) {
  return std::make_unique<XmlCall>(syntax, tools);
}

}  // namespace reprise::reply
