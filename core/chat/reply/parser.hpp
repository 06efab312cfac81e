// Splits a model's output into reasoning, content and tool calls while it is being written.
//
// These rules hold for every format that uses the shared readers. Reasoning is a think block at the
// start of the reply, or one that the prompt has opened, without the white space around it.
//
//   The model writes                                     The client gets
//   a whole call that lacks its closing marker; several  the calls
//     calls, or an array of them, inside one marker
//   calls that end the think block, and no answer        the calls, and a warning
//   any other call in the think block                    reasoning
//   a marker of reasoning in the answer, as an exact     the text without it
//     token
//   a marked call to a name that was never offered       the call, and a warning, so that the
//                                                          client's error reaches the model
//   a call to a tool that was removed or is forbidden    text, and a warning
//   a call that is cut off or malformed, has a key       its text as content, and a warning
//     twice, or has a misspelled tag in a value
//   a call that breaks its schema                        the call, and a warning; or, for a strict
//                                                          tool, ParsedReply::breach
//
// CallBlock::Opening has the rules for calls without markers and for markers that are only quoted,
// and json_scanner.hpp those for values. A name has at most 256 bytes, and arguments 100 levels.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/conversation.hpp"
#include "core/chat/reply/syntax.hpp"
#include "core/engine/scheduler/token_text.hpp"

namespace reprise {

/// What a stream sends next. Reasoning comes first; content and calls may then alternate. Between a
/// call_start and its call_end or call_abandoned come only that call's arguments.
struct ReplyPart {
  enum class Kind {
    reasoning,
    content,
    call_start,      ///< `text` is the tool's whole name.
    call_arguments,  ///< Fragments that join to a JSON object if, and only if, call_end follows.
    call_end,
    call_abandoned  ///< It was cut off or went wrong. All its text follows as content.
  };

  Kind kind = Kind::content;
  /// Never empty, except in the last two kinds. Whole UTF-8 characters, if the parser is given
  /// such.
  std::string text;
  std::size_t call = 0;  ///< Counts from 0 the calls that were started, abandoned ones too.
  bool operator==(const ReplyPart&) const = default;
};

/// The parts, joined. It is the same however the output was split.
struct ParsedReply {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;         ///< The complete ones, without ids.
  std::vector<std::string> abandoned;  ///< The names of the others.
  std::vector<std::string> warnings;
  /// Unless empty: how the answer or a call breaks a strict schema. Such a call is not in `calls`.
  std::string breach;
  std::string reader_fault;  ///< Unless empty: why the format's own reader failed.
  bool operator==(const ParsedReply&) const = default;
};

/// Takes time in proportion to the output, and throws for none. A call is streamed as it is
/// written, unless it lacks its opening marker or starts within a sentence; then it is held until
/// it is sure.
class ReplyParser {
 public:
  struct Options {
    ReplySyntax syntax;  ///< Prompt::syntax.
    /// As in Conversation: those that may be called now. Without any, all calls stay text.
    std::vector<std::string> tools;
    /// Names that the model can see but may not call. Such a call stays text, with a warning.
    std::vector<std::string> withdrawn;
    bool parallel = true;             ///< False: the reply ends with its first call.
    std::vector<std::string> strict;  ///< The tools whose schema a call must meet.
    /// Unless empty, the answer is JSON of this schema, so JSON without markers is no call.
    std::string answer_schema;
    bool strict_answer = false;    ///< An answer that the model has ended must meet that schema.
    bool unquoted_answer = false;  ///< It is the content of a string, and no JSON.
    /// What the prompt has already written of the reply. It is read first, and is no part of the
    /// reasoning and the content that the client is given. Exact tokens in it are flagged.
    std::string reply_start;
    /// False spares the work of judging finished values, for a caller that only follows the text.
    bool judges_values = true;
  };

  /// Throws Error if the format has a reader of its own, and that cannot be opened.
  explicit ReplyParser(Options options);
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;
  ~ReplyParser();

  /// Holds back only what may yet turn out to be a marker, or white space next to one. `tokens` are
  /// those that start in the text, as ReplyText has them. A caller that has bytes and no tokens, as
  /// a constraint does, may write the flags of bytes.hpp instead.
  std::vector<ReplyPart> read(std::string_view text, std::span<const TokenInText> tokens = {});
  /// Call it once, last. `cut_off` is true unless the model itself ended the reply.
  std::vector<ReplyPart> finish(bool cut_off);

  /// All that `read` and `finish` have given.
  ParsedReply reply() const;
  /// The whole message, which has the reply start too.
  const ParsedReply& message() const;

  /// How many of the last bytes may yet turn out to be content.
  std::size_t undecided() const;
  /// The output is in Markdown code, where a marker is only shown.
  bool in_code() const;
  /// The output is past the start of a call or of what may be one, and not past its end.
  bool in_call() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise
