#include "core/server/choice_reader.hpp"

#include <fmt/format.h>

#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {

ChoiceReader::ChoiceReader(const ChatTurn* turn, std::size_t index,
                           std::optional<std::uint32_t> max_tokens, bool stream)
    : turn_(turn), max_tokens_(max_tokens), stream_(stream), answer_{.choice = index} {
  if (turn_ != nullptr) parser_.emplace(turn_->parser());
}

std::vector<ReplyPart> ChoiceReader::read(const ReplyText& text) {
  text_ += text.text;
  if (parser_) return parser_->read(text.text, text.tokens);
  return {{ReplyPart::Kind::content, text.text}};
}

std::vector<ReplyPart> ChoiceReader::finish(const ReplyEnd& end) {
  std::vector<ReplyPart> parts;
  answer_.end = end;
  if (parser_) {
    parts = parser_->finish(end.reason != ReplyEnd::Reason::end_token);
    answer_.reply = parser_->reply();
    if (!answer_.reply.reasoning.empty()) answer_.reasoning_tokens = turn_->count_reasoning(end);
  } else {
    answer_.reply.content = text_;
  }
  for (const std::string& warning : answer_.reply.warnings) {
    log::warning(warning);  // The request's own line has been written by now.
    answer_.end.report.warnings.push_back(warning);
  }
  answer_.finish = kind_of_finish();
  return parts;
}

Finish ChoiceReader::kind_of_finish() const {
  const ReplyEnd& end = answer_.end;
  const ParsedReply& reply = answer_.reply;
  if (end.reason == ReplyEnd::Reason::length) {
    return max_tokens_ == end.reply_tokens ? Finish::token_limit : Finish::context_full;
  }
  // A stream has shown the start of an abandoned call, and some clients would run that.
  if (!reply.calls.empty() && (reply.abandoned.empty() || !stream_)) return Finish::tool_calls;
  return end.reason == ReplyEnd::Reason::stop_string ? Finish::stop_string : Finish::end_of_turn;
}

std::optional<Refusal> ChoiceReader::refusal() const {
  // If the client is still there to read this, it was the server that cancelled.
  if (answer_.end.reason == ReplyEnd::Reason::cancelled) return shutting_down();
  if (const std::string& fault = answer_.reply.reader_fault; !fault.empty()) {
    log::error(fault);
    return Refusal{500, fault + "; tell the plugin's author, or set model.reply_format"};
  }
  if (const std::string& breach = answer_.reply.breach; !breach.empty()) {
    log::warning(breach);
    return Refusal{500, breach + "; try again, or say in the prompt what it asks for", "",
                   "schema_violation"};
  }
  const auto tool = turn_ != nullptr ? turn_->unreadable_call(answer_.end) : std::nullopt;
  if (!tool) return std::nullopt;
  const std::string message = fmt::format(
      "the model called {} in its template's own format, which cannot be read; set "
      "model.template to one whose calls a reply format reads, add such a plugin, or send no "
      "tools",
      quote(*tool));
  log::warning(message);
  return Refusal{400, message, "tools", "unreadable_call"};
}

void ChoiceReader::remember() const { turn_->end(text_, answer_.end, &message()); }

}  // namespace reprise
