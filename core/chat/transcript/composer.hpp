// Makes a prompt from staged messages: the records as far as they fit, and then the template.
#pragma once

#include "core/chat/transcript/habits.hpp"
#include "core/chat/transcript/recall.hpp"
#include "core/chat/transcript/splice.hpp"
#include "core/chat/transcript/variables.hpp"

namespace reprise {

struct PendingTurn {
  transcript::TranscriptCursor cursor;  ///< Up to the last turn that was known.
  transcript::Splice::Rest rest;        ///< The turns after that.
  ThinkSyntax think;
  std::vector<std::string> tools;  ///< Those that the reply may call.
  Key openings;
  Key opening_tools;
  std::string prefill;  ///< Its tokens end the header.
  Key snapshot;
  std::string owner;
};

namespace transcript {

/// One request on its way to a prompt.
struct PromptInput {
  Conversation conversation;  ///< As it is staged.
  Variables variables;
  std::vector<std::string> warnings;
  ChatTemplate::ToolUse tool_use = ChatTemplate::ToolUse::as_template;
  Partition partition;
  std::map<std::size_t, Message> echoes;  ///< The replies that staged messages stand for.
};

/// All that is known of one template and vocabulary.
struct Composer {
  Composer(const ChatTemplate& source, const Tokenizer& tokens,
           const PromptBuilder::Options& options);

  /// Of the prompt's conversation, both fill in only the tools.
  Prompt from_template(const PromptInput& input) const;
  /// Uses the records of the messages before `limit`.
  Prompt along_records(PromptInput& input, std::size_t limit);

  const ChatTemplate& chat_template;
  const Tokenizer& tokenizer;
  PromptBuilder::Mode mode;
  bool appends_tools;
  Seams seams;
  Habits habits;
  ReplySyntax syntax;
  chat::EffortSyntax efforts;
  bool switches_only_header;
  std::optional<Token> picture_token;
  Key identity;
  TranscriptStore records;

 private:
  struct Rendering;
  Rendering render(const Conversation& conversation, const PromptInput& input) const;
};

}  // namespace transcript
}  // namespace reprise
