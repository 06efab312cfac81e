#include "core/chat/reply/call_reader.hpp"
#include "core/lib/grammar/bare_json.hpp"

namespace reprise::reply {
namespace {

/// LEAD name SEPARATOR {...} TRAILER, where the lead and the trailer are what the template writes
/// inside its markers, and may be empty. Without a separator, the brace ends the name.
class NamedCall final : public CallReader {
 public:
  NamedCall(const CallSyntax& syntax, const ToolSchemas& tools)
      : tools_(tools),
        lead_(trim(std::string_view(syntax.before_name).substr(syntax.open.size()))),
        separator_(trim(syntax.after_name).empty() ? kBrace : trim(syntax.after_name)),
        quote_(syntax.quote),
        trailer_(trim(std::string_view(syntax.after_arguments)
                          .substr(0, syntax.after_arguments.size() - syntax.close.size()))) {}

  Status push(char byte) override {
    if (state_ == State::arguments) return quote_.empty() ? in_arguments(byte) : in_bare(byte);
    if (held_.empty() && is_space(byte)) return Status::more;
    if (state_ == State::before_arguments) {
      state_ = State::arguments;
      return byte == '{' ? in_arguments(byte) : Status::bad;
    }
    held_ += byte;
    if (state_ == State::name) return in_name();
    const std::string_view wanted = state_ == State::lead ? lead_ : trailer_;
    if (held_ != wanted) return wanted.starts_with(held_) ? Status::more : Status::bad;
    held_.clear();
    return std::exchange(state_, State::name) == State::lead ? Status::more : Status::done;
  }

  bool finish() override { return state_ == State::trailer; }
  Overrun overrun() const override { return Overrun::none; }
  bool begun() const override { return !name_.empty(); }
  std::string_view name() const override { return name_; }

  std::string_view arguments() const override {
    const std::string_view json = scanner_.text();
    return json.substr(0, json.size() - (is_closed_ ? 1 : 0));
  }

 private:
  static constexpr std::string_view kBrace = "{";
  enum class State { lead, name, before_arguments, arguments, trailer };

  Status in_name() {
    // What may still become the separator is no part of the name.
    std::size_t length = held_.size() - std::min(held_.size(), separator_.size());
    while (!separator_.starts_with(std::string_view(held_).substr(length))) ++length;
    const std::string_view name = trim_end(std::string_view(held_).substr(0, length));
    const auto is_odd = [](char byte) { return is_space(byte) || byte == kTokenFlag; };
    if (length > kMaxNameBytes || std::ranges::any_of(name, is_odd)) return Status::bad;
    if (held_.size() - length < separator_.size()) return Status::more;
    if (name.empty()) return Status::bad;
    name_ = name;
    held_.clear();
    scanner_ = JsonScanner(tools_.parameters(name_));
    state_ = State::before_arguments;
    return separator_ == kBrace ? push('{') : Status::more;
  }

  Status in_bare(char byte) {
    if (held_.empty() && byte != quote_.front()) return translate(byte);
    held_ += byte;
    if (held_ != quote_ && quote_.starts_with(held_)) return Status::more;
    const std::string marker = std::exchange(held_, {});
    if (marker == quote_ && bare_.push_marker()) return in_arguments('"');
    // Within a string, any other marker is text.
    if (!bare_.is_between_markers() && !bare_.is_between_quotes()) return Status::bad;
    for (const char each : without_flags(marker)) {
      if (translate(each) != Status::more) return Status::bad;
    }
    return Status::more;
  }

  Status translate(char byte) {
    using Meaning = grammar::BareJson::Meaning;
    const Meaning meaning = bare_.push(byte);
    if (meaning == Meaning::bad) return Status::bad;
    if (meaning == Meaning::itself) return in_arguments(byte);
    std::string json = meaning == Meaning::content ? "" : "\"";
    append_escaped(json, byte);
    const auto is_taken = [this](char each) { return in_arguments(each) == Status::more; };
    return std::ranges::all_of(json, is_taken) ? Status::more : Status::bad;
  }

  Status in_arguments(char byte) {
    const Status status = scanner_.push(byte);
    if (status != Status::done) return status;
    is_closed_ = true;
    state_ = State::trailer;
    return trailer_.empty() ? Status::done : Status::more;
  }

  const ToolSchemas& tools_;
  std::string_view lead_;
  std::string_view separator_;
  std::string_view quote_;
  std::string_view trailer_;
  State state_ = lead_.empty() ? State::name : State::lead;
  std::string held_;
  std::string name_;
  grammar::BareJson bare_;
  JsonScanner scanner_;
  bool is_closed_ = false;
};

}  // namespace

std::unique_ptr<CallReader> read_named_call(const CallSyntax& syntax, const ToolSchemas& tools) {
  return std::make_unique<NamedCall>(syntax, tools);
}

}  // namespace reprise::reply
