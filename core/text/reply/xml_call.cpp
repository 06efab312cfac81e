#include <nlohmann/json.hpp>
#include <utility>

#include "core/text/reply/call_reader.hpp"
#include "core/text/reply/spaces.hpp"

namespace reprise::reply {
namespace {

constexpr std::string_view kFunction = "<function=";
constexpr std::string_view kFunctionEnd = "</function>";
constexpr std::string_view kParameter = "<parameter=";
constexpr std::string_view kParameterEnd = "</parameter>";
constexpr std::size_t kMaxSpacesAfterValue = 32;

enum class Tag { none, partial, parameter, function_end };

Tag tag_in(std::string_view text) {
  if (text == kParameter) return Tag::parameter;
  if (text == kFunctionEnd) return Tag::function_end;
  return kParameter.starts_with(text) || kFunctionEnd.starts_with(text) ? Tag::partial : Tag::none;
}

std::string as_json_string(std::string_view text) {
  std::string json = "\"";
  for (const char byte : text) append_escaped(json, byte);
  return json + '"';
}

class XmlCall final : public CallReader {
 public:
  XmlCall(const CallSyntax& syntax, const ToolSchemas& tools)
      : tools_(tools), padded_(syntax.after_key.ends_with('\n')) {}

  Status push(char byte) override {
    if (state_ == State::name || state_ == State::key) return in_label(byte);
    if (state_ == State::value) return in_value(byte);
    if (held_.empty() && is_space(byte)) return Status::more;
    held_ += byte;
    if (state_ == State::first_tag) return follow(tag_in(held_));
    if (held_ == kFunction) return enter(State::name);
    return kFunction.starts_with(held_) ? Status::more : Status::bad;
  }

  bool begun() const override { return state_ != State::start; }
  std::string_view name() const override { return name_; }
  std::string_view arguments() const override { return arguments_; }

 private:
  enum class State { start, name, first_tag, key, value };

  Status enter(State state) {
    state_ = state;
    held_.clear();
    return Status::more;
  }

  Status follow(Tag tag) {
    if (tag == Tag::parameter) return enter(State::key);
    if (tag == Tag::function_end) return Status::done;
    return tag == Tag::partial ? Status::more : Status::bad;
  }

  Status in_label(char byte) {
    if (byte != '>') {
      held_ += byte;
      return byte == '\n' || held_.size() > kMaxNameBytes ? Status::bad : Status::more;
    }
    const std::string_view label = strip(held_);
    if (label.empty()) return Status::bad;
    if (state_ == State::name) {
      name_ = label;
      return enter(State::first_tag);
    }
    schema_ = tools_.parameters(name_).property(label);
    streaming_ = schema_.only_strings();
    arguments_ += (arguments_.size() > 1 ? ", " : "") + as_json_string(label) + ": ";
    if (streaming_) arguments_ += '"';
    at_value_start_ = true;
    return enter(State::value);
  }

  /// A value has no escapes, so it ends only at an end tag that another tag of the call follows.
  Tag ending_in(std::string_view text) const {
    if (padded_ && text.starts_with('\n')) text.remove_prefix(1);
    if (!text.starts_with(kParameterEnd)) {
      return kParameterEnd.starts_with(text) ? Tag::partial : Tag::none;
    }
    text.remove_prefix(kParameterEnd.size());
    const std::string_view next = strip_start(text);
    return text.size() - next.size() > kMaxSpacesAfterValue ? Tag::none : tag_in(next);
  }

  Status in_value(char byte) {
    if (std::exchange(at_value_start_, false) && padded_ && byte == '\n') return Status::more;
    held_ += byte;
    Tag tag = ending_in(held_);
    for (; tag == Tag::none; tag = ending_in(held_)) {
      if (streaming_) {
        append_escaped(arguments_, held_.front());
      } else {
        value_ += held_.front();
      }
      held_.erase(0, 1);
    }
    if (tag != Tag::partial) arguments_ += streaming_ ? "\"" : spell(std::exchange(value_, {}));
    return follow(tag);
  }

  /// A value of the wrong type is given as a string, so that the tool can say what it wanted.
  std::string spell(const std::string& value) const {
    const std::optional<Json> typed = schema_.typed(value);
    if (!typed) return as_json_string(value);
    // Numbers keep their digits, however many.
    return typed->is_boolean() || typed->is_null() ? dump_json(*typed) : std::string(strip(value));
  }

  const ToolSchemas& tools_;
  bool padded_;  ///< A value has a line break of the template's on both sides.
  State state_ = State::start;
  std::string held_;
  std::string name_;
  std::string arguments_ = "{";

  Schema schema_;
  bool streaming_ = false;  ///< The value is a string, so it need not wait for its end.
  bool at_value_start_ = false;
  std::string value_;
};

}  // namespace

std::unique_ptr<CallReader> read_xml_call(const CallSyntax& syntax, const ToolSchemas& tools) {
  return std::make_unique<XmlCall>(syntax, tools);
}

}  // namespace reprise::reply
