#include "core/chat/reply/parser.hpp"

#include <nlohmann/json.hpp>

#include "core/chat/reply/answer_reader.hpp"
#include "core/chat/reply/bytes.hpp"
#include "core/chat/reply/plugin_reader.hpp"
#include "core/lib/schema/validator.hpp"

namespace reprise {

/// It takes one byte at a time, so how the output is split cannot matter.
class ReplyParser::Impl {
 public:
  explicit Impl(Options options)
      : options_(std::move(options)), tools_(options_.tools), answer_(options_, tools_, output_) {
    if (!options_.syntax.exact_tokens.empty()) options_.syntax = options_.syntax.flagged();
    if (options_.syntax.has_reader) plugin_.emplace(context_, answer_);
    for (const char byte : options_.reply_start) read(byte);
    if (options_.reply_start.empty()) return;
    output_.end_reply_start(held_reasoning(), undecided());
  }

  void read(std::string_view text, std::span<const TokenInText> tokens) {
    for (std::size_t at = 0; at < text.size(); ++at) {
      for (; !tokens.empty() && tokens.front().at <= at; tokens = tokens.subspan(1)) {
        if (options_.syntax.find_exact(tokens.front().token) != nullptr) read(reply::kTokenFlag);
      }
      read(text[at]);
    }
  }

  void finish(bool cut_off) {
    plugin_ ? plugin_->finish(cut_off) : finish_shared_readers(cut_off);
    const ParsedReply& reply = output_.message();
    if (!reply.reasoning.empty() && reply.calls.empty() && reply.reader_fault.empty()) {
      find_calls_in_reasoning(cut_off);
    }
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
    if (plugin_) return plugin_->undecided();
    if (state_ == State::answer) return text_in_last(answer_.undecided() + marker_.size());
    return state_ == State::opening ? text_in_last(gap_.size() + marker_.size()) : 0;
  }

  bool in_code() const { return answer_.in_code(); }
  bool in_call() const { return plugin_ ? plugin_->in_call() : answer_.in_call(); }
  reply::Output& output() { return output_; }

 private:
  using Kind = ReplyPart::Kind;
  enum class State { opening, reasoning, answer };

  const ThinkSyntax& think() const { return options_.syntax.think; }

  void read(char byte) {
    if (byte == reply::kTokenFlag) flags_.push_back(bytes_read_);
    ++bytes_read_;
    plugin_ ? plugin_->push(byte) : push(byte);
  }

  /// How many bytes of the reply start are reasoning that has not been given yet.
  std::size_t held_reasoning() const {
    const std::string& given = output_.message().reasoning;
    if (!plugin_) {
      const bool reasons = state_ == State::reasoning && !given.empty();
      return reasons ? text_in_last(gap_.size() + marker_.size()) : 0;
    }
    std::string_view rest = options_.reply_start;
    if (think().start != ThinkSyntax::Start::inside) {
      if (!rest.starts_with(think().before_reasoning)) return 0;
      rest.remove_prefix(think().before_reasoning.size());
    }
    const bool reasons = rest.find(reply::kTokenFlag) == rest.npos && rest.starts_with(given);
    return reasons ? rest.size() - given.size() : 0;
  }

  /// How many of the last `bytes` that were read are no flags.
  std::size_t text_in_last(std::size_t bytes) const {
    return bytes - (flags_.end() - std::ranges::lower_bound(flags_, bytes_read_ - bytes));
  }

  void push(char byte) {
    if (state_ == State::opening) return in_opening(byte);
    if (state_ == State::reasoning) return in_reasoning(byte);
    in_answer(byte);
  }

  /// Where the markers of reasoning are exact tokens, a stray one is no text.
  void in_answer(char byte) {
    if (marker_.empty() && (byte != reply::kTokenFlag || answer_.in_call())) {
      return answer_.push(byte);
    }
    marker_ += byte;
    if (marker_ == think().open || marker_ == think().close) return marker_.clear();
    if (think().open.starts_with(marker_) || think().close.starts_with(marker_)) return;
    marker_.pop_back();
    if (marker_.empty()) return answer_.push(byte);
    give_marker_to_answer();
    in_answer(byte);
  }

  void give_marker_to_answer() {
    for (const char byte : std::exchange(marker_, {})) answer_.push(byte);
  }

  void finish_shared_readers(bool cut_off) {
    if (state_ == State::opening) leave_opening();
    if (state_ == State::reasoning && !marker_.empty()) reason(marker_);
    if (state_ == State::answer) give_marker_to_answer();
    answer_.finish(cut_off);
  }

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
    if (!output_.message().reasoning.empty()) add_reasoning(gap_);
    gap_.clear();
    add_reasoning(text);
  }

  void add_reasoning(std::string_view text) {
    output_.add(Kind::reasoning, text);
    if (!options_.syntax.exact_tokens.empty()) flagged_reasoning_ += text;
  }

  /// Models forget to close the block before they call, but they also muse about calls. Calls that
  /// end a reply with nothing else in it are the first kind.
  void find_calls_in_reasoning(bool cut_off) {
    reply::Output inner;
    Options any_number = options_;
    any_number.parallel = true;
    reply::AnswerReader reader(any_number, tools_, inner);
    const bool has_flags = !plugin_ && !options_.syntax.exact_tokens.empty();
    for (const char byte : has_flags ? flagged_reasoning_ : output_.message().reasoning) {
      reader.push(byte);
    }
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
  reply::CallContext context_{options_, tools_, output_};
  std::optional<reply::PluginReader> plugin_;  ///< If it is there, it alone reads.

  std::size_t bytes_read_ = 0;
  std::vector<std::size_t> flags_;  ///< Their places among those bytes.
  std::string flagged_reasoning_;   ///< Only for a format with exact tokens.

  State state_ = State::opening;
  std::string gap_;     ///< White space, which is dropped if a marker follows.
  std::string marker_;  ///< The start of one.
};

ReplyParser::ReplyParser(Options options) : impl_(std::make_unique<Impl>(std::move(options))) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<ReplyPart> ReplyParser::read(std::string_view text,
                                         std::span<const TokenInText> tokens) {
  impl_->read(text, tokens);
  return impl_->output().take();
}

std::vector<ReplyPart> ReplyParser::finish(bool cut_off) {
  impl_->finish(cut_off);
  return impl_->output().take();
}

ParsedReply ReplyParser::reply() const { return impl_->output().reply(); }
const ParsedReply& ReplyParser::message() const { return impl_->output().message(); }
std::size_t ReplyParser::undecided() const { return impl_->undecided(); }
bool ReplyParser::in_code() const { return impl_->in_code(); }
bool ReplyParser::in_call() const { return impl_->in_call(); }

}  // namespace reprise
