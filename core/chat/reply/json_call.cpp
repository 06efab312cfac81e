#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/chat/reply/bytes.hpp"
#include "core/chat/reply/call_reader.hpp"

namespace reprise::reply {
namespace {

/// {"name": ..., "arguments": {...}}, with the members in any order, or under "function".
class JsonCall final : public CallReader {
 public:
  JsonCall(const CallSyntax::JsonKeys& keys, bool has_markers, const ToolSchemas& tools)
      : keys_(keys), has_markers_(has_markers), tools_(tools) {}

  Status push(char byte) override {
    if (state_ == State::key || state_ == State::value) return scan(byte);
    if (is_space(byte)) return Status::more;
    switch (state_) {
      case State::start:
        return expect(byte == '{', State::before_key);
      case State::before_key:
        return byte == '"' || byte == '\'' ? begin(State::key, byte) : Status::bad;
      case State::colon:
        return expect(byte == ':', State::before_value);
      case State::before_value:
        if (byte == '{' && key_ == "function") {
          return expect(!std::exchange(nested_, true), State::before_key);
        }
        streaming_ = byte == '{' && is_arguments() && !name_.empty();
        return begin(State::value, byte);
      default:
        return after_member(byte);
    }
  }

  bool finish() override { return false; }
  Overrun overrun() const override { return overrun_; }
  bool begun() const override { return has_markers_ ? state_ != State::start : !name().empty(); }

  std::string_view name() const override {
    return has_markers_ || !arguments().empty() ? name_ : std::string_view();
  }

  std::string_view arguments() const override { return streaming_ ? scanner_.text() : arguments_; }

 private:
  enum class State { start, before_key, key, colon, before_value, value, after_value };

  bool is_arguments() const { return std::ranges::count(keys_.arguments, key_) > 0; }

  Status expect(bool found, State next) {
    if (!found) return Status::bad;
    state_ = next;
    return Status::more;
  }

  Status begin(State state, char byte) {
    state_ = state;
    in_word_ = std::string_view("{[(\"'").find(byte) == std::string_view::npos;
    scanner_ = JsonScanner(streaming_ ? tools_.parameters(name_) : Schema());
    return scan(byte);
  }

  Status scan(char byte) {
    const Status status = scanner_.push(byte);
    if (status != Status::done) return status;
    if (state_ == State::value) {
      if (!take_value()) return Status::bad;
      state_ = State::after_value;
      return in_word_ ? push(byte) : Status::more;
    }
    key_ = scanned_string();
    if (key_ == keys_.name) return expect(name_.empty(), State::colon);
    if (is_arguments()) return expect(arguments_.empty() && written_.empty(), State::colon);
    if (key_ == "type" || key_ == "id" || key_ == "function") return expect(true, State::colon);
    foreign_keys_.push_back(key_);
    return expect(has_markers_, State::colon);
  }

  std::string scanned_string() const {
    const Json value = try_parse(scanner_.text()).value_or(Json());
    return value.is_string() ? value.get<std::string>() : "";
  }

  bool take_value() {
    if (key_ == keys_.name) {
      name_ = scanned_string();
      if (name_.size() > kMaxNameBytes) name_.clear();
      if (name_.empty()) return false;
    } else if (std::exchange(streaming_, false)) {
      arguments_ = scanner_.text().substr(0, scanner_.text().size() - 1);
    } else if (is_arguments()) {
      // Some models quote the object, as the OpenAI API does.
      written_ = scanner_.text().starts_with('"') ? scanned_string() : scanner_.text();
      if (trim(written_).empty() || written_ == "null") written_ = "{}";
    }
    return name_.empty() || written_.empty() || take_written();
  }

  bool take_written() {
    const auto object =
        spell_typed(std::exchange(written_, {}), tools_.parameters(name_), kMaxArgumentDepth);
    if (!object || !object->starts_with('{')) return false;
    arguments_ = object->substr(0, object->size() - 1);
    return true;
  }

  Status after_member(char byte) {
    if (byte == '}') return std::exchange(nested_, false) ? Status::more : end();
    // The arguments are whole, and the marker stands where the last brace should.
    if ((byte == '<' || byte == kTokenFlag) && has_markers_ && !arguments_.empty()) {
      overrun_ = Overrun::first_byte;
      return end();
    }
    return expect(byte == ',', State::before_key);
  }

  /// An argument that stands beside the name would be lost.
  Status end() {
    if (name().empty()) return Status::bad;
    if (!foreign_keys_.empty()) {
      std::ranges::sort(foreign_keys_);
      const auto is_foreign = [&](std::string_view key) {
        return std::binary_search(foreign_keys_.begin(), foreign_keys_.end(), key);
      };
      if (arguments_.empty() ||
          std::ranges::any_of(tools_.parameters(name_).declared(), is_foreign))
        return Status::bad;
    }
    if (arguments_.empty()) arguments_ = "{";
    return Status::done;
  }

  const CallSyntax::JsonKeys& keys_;
  bool has_markers_;
  const ToolSchemas& tools_;
  State state_ = State::start;
  JsonScanner scanner_;
  bool streaming_ = false;  ///< The scanner is within the arguments, and has their schema.
  bool in_word_ = false;    ///< The scanner's value ends before the byte that tells so.
  bool nested_ = false;
  Overrun overrun_ = Overrun::none;
  std::string key_;
  std::vector<std::string> foreign_keys_;
  std::string name_;
  std::string written_;  ///< Arguments that have yet to be read with their schema.
  std::string arguments_;
};

}  // namespace

std::unique_ptr<CallReader> read_json_call(const CallSyntax::JsonKeys& keys, bool has_markers,
                                           const ToolSchemas& tools) {
  return std::make_unique<JsonCall>(keys, has_markers, tools);
}

}  // namespace reprise::reply
