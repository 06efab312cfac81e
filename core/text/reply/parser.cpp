#include "core/text/reply/parser.hpp"

#include "core/text/reply/answer_reader.hpp"
#include "core/text/reply/spaces.hpp"

namespace reprise {

/// It takes one byte at a time, so how the output is split cannot matter.
class ReplyParser::Impl {
 public:
  explicit Impl(Options options)
      : options_(std::move(options)), tools_(options_.tools), answer_(options_, tools_, output_) {}

  void push(char byte) {
    if (state_ == State::opening) return in_opening(byte);
    if (state_ == State::reasoning) return in_reasoning(byte);
    answer_.push(byte);
  }

  void finish(bool cut_off) {
    if (state_ == State::opening) leave_opening();
    if (state_ == State::reasoning && !marker_.empty()) reason(marker_);
    answer_.finish(cut_off);
    const ParsedReply& reply = output_.reply();
    if (reply.reasoning.empty()) return;
    if (reply.calls.empty()) find_calls_in_reasoning(cut_off);
    if (think().switched_off) {
      output_.warn("switching reasoning off had no effect: the model reasoned all the same");
    }
    if (state_ == State::reasoning && !cut_off && reply.calls.empty()) {
      output_.warn("the model ended its reply inside the think block, so there is no content");
    }
  }

  reply::Output& output() { return output_; }

 private:
  using Kind = ReplyPart::Kind;
  enum class State { opening, reasoning, answer };

  const ThinkSyntax& think() const { return options_.syntax.think; }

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
    if (!output_.reply().reasoning.empty()) output_.add(Kind::reasoning, gap_);
    gap_.clear();
    output_.add(Kind::reasoning, text);
  }

  /// Models forget to close the block before they call, but they also muse about calls. Calls that
  /// end a reply with nothing else in it are the first kind.
  void find_calls_in_reasoning(bool cut_off) {
    reply::Output inner;
    reply::AnswerReader reader(options_, tools_, inner);
    for (const char byte : output_.reply().reasoning) reader.push(byte);
    reader.finish(cut_off);
    if (inner.reply().calls.empty()) return;
    const std::vector<ReplyPart> parts = inner.take();
    auto first = parts.end();
    while (first != parts.begin() && std::prev(first)->kind != Kind::content) --first;
    if (cut_off || first == parts.end() || !output_.reply().content.empty()) {
      return output_.warn("the reasoning spells out a tool call, which was not taken as one");
    }
    for (; first != parts.end(); ++first) output_.add(first->kind, first->text);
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

const ParsedReply& ReplyParser::reply() const { return impl_->output().reply(); }

}  // namespace reprise
