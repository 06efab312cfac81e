#include <nlohmann/json.hpp>

#include "core/text/reply/call_reader.hpp"
#include "core/text/reply/spaces.hpp"

namespace reprise::reply {
namespace {

/// {"name": ..., "arguments": {...}}, with the members in any order.
class JsonCall final : public CallReader {
 public:
  explicit JsonCall(bool has_markers) : has_markers_(has_markers) {}

  Status push(char byte) override {
    if (state_ == State::key || state_ == State::value) return scan(byte);
    if (is_space(byte)) return Status::more;
    switch (state_) {
      case State::start:
        return expect(byte == '{', State::before_key);
      case State::before_key:
        return byte == '"' ? begin(State::key, byte) : Status::bad;
      case State::colon:
        return expect(byte == ':', State::before_value);
      case State::before_value:
        streaming_ = byte == '{' && is_arguments();
        return begin(State::value, byte);
      default:
        return byte == '}' ? end() : expect(byte == ',', State::before_key);
    }
  }

  bool begun() const override { return has_markers_ ? state_ != State::start : !name().empty(); }

  std::string_view name() const override {
    return has_markers_ || !arguments().empty() ? name_ : std::string_view();
  }

  std::string_view arguments() const override { return streaming_ ? scanner_.text() : arguments_; }

 private:
  enum class State { start, before_key, key, colon, before_value, value, after_value };

  bool is_arguments() const { return key_ == "arguments" || key_ == "parameters"; }

  Status expect(bool found, State next) {
    if (!found) return Status::bad;
    state_ = next;
    return Status::more;
  }

  Status begin(State state, char byte) {
    state_ = state;
    scanner_ = {};
    return scan(byte);
  }

  Status scan(char byte) {
    const Status status = scanner_.push(byte);
    if (status != Status::done) return status;
    if (state_ == State::value) return expect(take_value(), State::after_value);
    key_ = scanned_string();
    if (key_ == "name") return expect(name_.empty(), State::colon);
    if (is_arguments()) return expect(arguments_.empty(), State::colon);
    return expect(has_markers_ || key_ == "type", State::colon);
  }

  std::string scanned_string() const {
    const Json value = try_parse(scanner_.text()).value_or(Json());
    return value.is_string() ? value.get<std::string>() : "";
  }

  bool take_value() {
    if (key_ == "name") {
      name_ = scanned_string();
      if (name_.size() > kMaxNameBytes) name_.clear();
      return !name_.empty();
    }
    if (!is_arguments()) return true;
    // Some models quote the object, as the OpenAI API does.
    const std::string object = streaming_ ? scanner_.text() : std::string(strip(scanned_string()));
    if (!streaming_ && !try_parse(object).value_or(Json()).is_object()) return false;
    arguments_ = object.substr(0, object.size() - 1);
    streaming_ = false;
    return true;
  }

  Status end() {
    if (name().empty()) return Status::bad;
    if (arguments_.empty()) arguments_ = "{";
    return Status::done;
  }

  bool has_markers_;
  State state_ = State::start;
  JsonScanner scanner_;
  bool streaming_ = false;  ///< The scanner is within the arguments.
  std::string key_;
  std::string name_;
  std::string arguments_;
};

}  // namespace

std::unique_ptr<CallReader> read_json_call(bool has_markers) {
  return std::make_unique<JsonCall>(has_markers);
}

}  // namespace reprise::reply
