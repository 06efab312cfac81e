#include "core/chat/reply/answer_reader.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "core/chat/reply/bytes.hpp"

namespace reprise::reply {

AnswerReader::AnswerReader(const ReplyParser::Options& options, const ToolSchemas& tools,
                           Output& output)
    : context_{options, tools, output},
      syntax_(options.syntax.calls),
      reads_calls_(syntax_.body != CallSyntax::Body::none &&
                   (!tools.empty() || !options.withdrawn.empty())) {}

void AnswerReader::push(char byte) {
  if (context_.is_over()) return;
  if (!block_) return in_text(byte);
  const CallBlock::Step step = block_->push(byte);
  settle(step.text);
  if (!step.ended && !context_.is_over()) return;
  block_.reset();
  for (const char again : step.rest) push(again);
}

void AnswerReader::in_text(char byte) {
  if (reads_calls_ && (!opening_.empty() || !is_space(byte))) {
    if (byte == ';' && after_call_ && opening_.empty()) return;
    opening_ += byte;
    auto kind = CallBlock::Opening::marker;
    const Match match = match_opening(kind);
    if (match == Match::whole) open_block(kind);
    if (match != Match::none) return;
    opening_.pop_back();
    if (!opening_.empty()) {
      say(std::exchange(opening_, {}));
      return in_text(byte);
    }
  }
  const bool at_start = trims_start_ && message().content.empty();
  if (!is_space(byte) || !(reads_calls_ || at_start)) return say({&byte, 1});
  gap_ += byte;
  markdown_.pass(byte);
}

AnswerReader::Match AnswerReader::match_opening(CallBlock::Opening& kind) const {
  using Opening = CallBlock::Opening;
  const bool has_markers = !syntax_.open.empty();
  const bool starts_line = markdown_.at_line_start() && !markdown_.in_code() && !shows_marker_;
  const bool starts_answer = message().content.empty();
  bool partial = false;
  const auto is = [&](std::string_view word, Opening meaning) {
    partial = partial || word.starts_with(opening_);
    kind = meaning;
    return word == opening_;
  };
  if (is(syntax_.open, Opening::marker)) return Match::whole;
  if (!has_markers && (after_call_ || starts_answer) && is("{", Opening::bare)) return Match::whole;
  const bool is_lenient = syntax_.may_lack_markers;
  if (is_lenient && starts_line && syntax_.tags &&
      is(syntax_.tags->function_open, Opening::function))
    return Match::whole;
  if (!is_lenient || !syntax_.json_keys || !context_.options.answer_schema.empty())
    return partial ? Match::partial : Match::none;
  kind = starts_answer ? Opening::answer : Opening::json;
  const bool is_bracket = opening_ == "{" || opening_ == "[";
  if (is_bracket && !partial && (starts_answer || (has_markers && starts_line)))
    return Match::whole;
  const Match wrapper = starts_answer ? match_wrapper() : Match::none;
  return partial ? Match::partial : wrapper;
}

/// A tag, or a code fence with its line.
AnswerReader::Match AnswerReader::match_wrapper() const {
  constexpr std::size_t kLongest = 32;
  const std::string_view start = opening_.starts_with('<') ? "<" : "```";
  if (start.starts_with(opening_)) return Match::partial;
  if (!opening_.starts_with(start) || opening_.size() > kLongest) return Match::none;
  const char last = opening_.back();
  if (start != "<" && last == '\n') return Match::whole;
  if (start == "<" && last == '>') {
    // Other tags, such as <example>, say that a call is only shown.
    const auto has = [this](std::string_view word) { return opening_.find(word) != opening_.npos; };
    constexpr std::array kWords = {"tool", "function", "call", "json", "xml", "response"};
    return std::ranges::any_of(kWords, has) ? Match::whole : Match::none;
  }
  return std::isalpha(last & 0xFF) != 0 || last == '_' ? Match::partial : Match::none;
}

void AnswerReader::open_block(CallBlock::Opening kind) {
  const std::string opening = std::exchange(opening_, {});
  if (in_code() && markdown_.in_fence() && markdown_.at_line_start()) {
    context_.output.warn(
        "the reply has a tool call inside a code block, so it is text and no call");
  }
  if (in_code() && kind == CallBlock::Opening::marker) return say(opening);
  const std::string& content = message().content;
  // Without a closing marker, nothing would tell that the sentence has ended with the call.
  const bool may_be_mention = syntax_.may_be_quoted && !syntax_.close.empty();
  if (kind == CallBlock::Opening::marker && may_be_mention && !after_call_ && !gap_.empty() &&
      !markdown_.at_line_start() && !content.empty() &&
      (std::isalpha(content.back() & 0xFF) != 0 || content.back() == ',')) {
    kind = CallBlock::Opening::in_sentence;
  }
  const bool wraps = kind != CallBlock::Opening::function && opening != "{" && opening != "[";
  block_.emplace(context_, kind, wraps ? opening : "", markdown_.at_line_start());
  for (const char byte : wraps ? std::string() : opening) push(byte);
}

/// After a step of the block.
void AnswerReader::settle(std::string_view text) {
  if (std::exchange(calls_, message().calls.size()) != message().calls.size()) {
    gap_.clear();
    markdown_ = {};
    shows_marker_ = false;
    trims_start_ = after_call_ = true;
  }
  say(text);
}

void AnswerReader::say(std::string_view text) {
  if (text.find(kTokenFlag) != text.npos) return say(without_flags(text));
  if (text.empty()) return;
  Output& output = context_.output;
  if (!trims_start_ || !message().content.empty()) output.add(Output::Kind::content, gap_);
  gap_.clear();
  output.add(Output::Kind::content, text);
  const std::string_view content = message().content;
  for (std::size_t end = content.size() - text.size() + 1; end <= content.size(); ++end) {
    markdown_.pass(content[end - 1]);
    if (content.substr(0, end).ends_with(shows_marker_ ? syntax_.close : syntax_.open)) {
      shows_marker_ = !shows_marker_;
    }
  }
  after_call_ = false;
}

std::size_t AnswerReader::undecided() const {
  const bool drops_gap = trims_start_ && message().content.empty();
  const std::size_t held = block_ ? block_->undecided() : opening_.size();
  return (block_ && held == 0) || drops_gap ? held : held + gap_.size();
}

void AnswerReader::finish(bool cut_off) {
  if (block_) settle(block_->finish(cut_off));
  block_.reset();
  say(std::exchange(opening_, {}));
  if (!after_call_ && !(trims_start_ && message().content.empty())) {
    context_.output.add(Output::Kind::content, gap_);
  }
  gap_.clear();
}

}  // namespace reprise::reply
