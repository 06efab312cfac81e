#include "core/chat/reply/parser.hpp"

#include <nlohmann/json.hpp>

#include "core/chat/reply/answer_reader.hpp"
#include "core/chat/reply/spaces.hpp"
#include "core/lib/schema/validator.hpp"

namespace reprise {

/// It takes one byte at a time, so how the output is split cannot matter.
class ReplyParser::Impl {
 public:
  explicit Impl(Options options)
      : options_(std::move(options)), tools_(options_.tools), answer_(options_, tools_, output_) {
    for (const char byte : options_.prefill) push(byte);
    if (options_.prefill.empty()) return;
    const bool has_reasoning = state_ == State::reasoning && !output_.message().reasoning.empty();
    output_.end_prefill(has_reasoning ? gap_.size() + marker_.size() : 0, undecided());
  }

  void push(char byte) {
    if (state_ == State::opening) return in_opening(byte);
    if (state_ == State::reasoning) return in_reasoning(byte);
    answer_.push(byte);
  }

  void finish(bool cut_off) {
    if (state_ == State::opening) leave_opening();
    if (state_ == State::reasoning && !marker_.empty()) reason(marker_);
    answer_.finish(cut_off);
    const ParsedReply& reply = output_.message();
    if (!reply.reasoning.empty() && reply.calls.empty()) find_calls_in_reasoning(cut_off);
    if (!cut_off && reply.calls.empty() && options_.strict_answer) judge_answer();
    if (reply.reasoning.empty()) return;
    if (think().switched_off) {
      output_.warn("switching reasoning off had no effect: the model reasoned all the same");
    }
    if (state_ == State::reasoning && !cut_off && reply.calls.empty()) {
      output_.warn("the model ended its reply inside the think block, so there is no content");
    }
  }

  std::size_t undecided() const {
    if (state_ == State::answer) return answer_.undecided();
    return state_ == State::opening ? gap_.size() + marker_.size() : 0;
  }

  const reply::AnswerReader& answer() const { return answer_; }
  reply::Output& output() { return output_; }

 private:
  using Kind = ReplyPart::Kind;
  enum class State { opening, reasoning, answer };

  const ThinkSyntax& think() const { return options_.syntax.think; }

  void judge_answer() {
    if (!options_.judges_values) return;
    const Json rules = parse_json(options_.answer_schema, "the answer's schema");
    schema::References document(rules);
    const std::string& answer = output_.message().content;
    const auto value =
        options_.unquoted_answer ? std::optional<Json>(answer) : reply::try_parse(answer);
    if (const auto breach = value ? schema::find_breach(document, *value) : "it is not JSON") {
      output_.fail("the model's answer does not meet its strict schema: " + *breach);
    }
  }

  void in_opening(char byte) {
    if (marker_.empty() && reply::is_space(byte)) {
      gap_ += byte;
      return;
    }
    marker_ += byte;
    if (marker_ == think().open) return enter(State::reasoning);
    if (!think().open.starts_with(marker_)) leave_opening();
  }

  void leave_opening() {
    const std::string held = gap_ + marker_;
    enter(think().start == ThinkSyntax::Start::inside ? State::reasoning : State::answer);
    for (const char byte : held) push(byte);
  }

  void enter(State state) {
    state_ = state;
    gap_.clear();
    marker_.clear();
  }

  void in_reasoning(char byte) {
    const std::string& close = think().close;
    if (close[marker_.size()] != byte && !marker_.empty()) reason(std::exchange(marker_, {}));
    if (close[marker_.size()] == byte) {
      marker_ += byte;
      if (marker_ != close) return;
      answer_.follow_reasoning();
      enter(State::answer);
    } else if (reply::is_space(byte)) {
      gap_ += byte;
    } else {
      reason({&byte, 1});
    }
  }

  void reason(std::string_view text) {
    if (!output_.message().reasoning.empty()) output_.add(Kind::reasoning, gap_);
    gap_.clear();
    output_.add(Kind::reasoning, text);
  }

  /// Models forget to close the block before they call, but they also muse about calls. Calls that
  /// end a reply with nothing else in it are the first kind.
  void find_calls_in_reasoning(bool cut_off) {
    reply::Output inner;
    Options any_number = options_;
    any_number.parallel = true;
    reply::AnswerReader reader(any_number, tools_, inner);
    for (const char byte : output_.message().reasoning) reader.push(byte);
    reader.finish(cut_off);
    if (inner.message().calls.empty()) return;
    const std::vector<ReplyPart> parts = inner.take();
    auto first = parts.end();
    while (first != parts.begin() && std::prev(first)->kind != Kind::content) --first;
    if (cut_off || first == parts.end() || !output_.message().content.empty()) {
      return output_.warn("the reasoning spells out a tool call, which was not taken as one");
    }
    for (; first != parts.end() && (options_.parallel || output_.message().calls.empty());
         ++first) {
      output_.add(first->kind, first->text);
    }
    output_.warn("the model wrote a tool call inside the think block; it was taken as a call");
  }

  Options options_;
  reply::ToolSchemas tools_;
  reply::Output output_;
  reply::AnswerReader answer_;

  State state_ = State::opening;
  std::string gap_;     ///< White space, which is dropped if a marker follows.
  std::string marker_;  ///< The start of one.
};

ReplyParser::ReplyParser(Options options) : impl_(std::make_unique<Impl>(std::move(options))) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<ReplyPart> ReplyParser::read(std::string_view text) {
  for (const char byte : text) impl_->push(byte);
  return impl_->output().take();
}

std::vector<ReplyPart> ReplyParser::finish(bool cut_off) {
  impl_->finish(cut_off);
  return impl_->output().take();
}

ParsedReply ReplyParser::reply() const { return impl_->output().reply(); }
const ParsedReply& ReplyParser::message() const { return impl_->output().message(); }
std::size_t ReplyParser::undecided() const { return impl_->undecided(); }
bool ReplyParser::in_code() const { return impl_->answer().in_code(); }
bool ReplyParser::in_call() const { return impl_->answer().in_call(); }

}  // namespace reprise
