// Tells content from calls in what follows the reasoning.
#pragma once

#include <optional>

#include "core/chat/reply/call_block.hpp"
#include "core/chat/reply/markdown.hpp"

namespace reprise::reply {

class AnswerReader {
 public:
  /// All three must outlive it.
  AnswerReader(const ReplyParser::Options& options, const ToolSchemas& tools, Output& output);
  AnswerReader(const AnswerReader&) = delete;
  AnswerReader& operator=(const AnswerReader&) = delete;

  /// White space before the first content is then the template's, and is dropped.
  void follow_reasoning() { trims_start_ = true; }
  void push(char byte);
  void finish(bool cut_off);

  // These three mean what ReplyParser's do, but `undecided` counts flags too.
  std::size_t undecided() const;
  bool in_code() const { return syntax_.may_be_quoted && markdown_.in_code(); }
  bool in_call() const { return block_.has_value(); }

 private:
  /// How far `opening_` has got towards starting a block.
  enum class Match { none, partial, whole };

  void in_text(char byte);
  Match match_opening(CallBlock::Opening& kind) const;
  Match match_wrapper() const;
  void open_block(CallBlock::Opening kind);
  void settle(std::string_view text);
  void say(std::string_view text);
  const ParsedReply& message() const { return context_.output.message(); }

  CallContext context_;
  const CallSyntax& syntax_;
  bool reads_calls_;

  bool trims_start_ = false;
  bool after_call_ = false;  ///< No content has come since.
  /// The content has an opening marker that it has not closed, so what follows is no call of its
  /// own.
  bool shows_marker_ = false;
  std::size_t calls_ = 0;  ///< Those that `after_call_` knows of.
  std::string gap_;        ///< White space, which is dropped if a call follows.
  std::string opening_;    ///< The start of what opens a block.
  Markdown markdown_;
  std::optional<CallBlock> block_;
};

}  // namespace reprise::reply
