// Follows a conversation down the records for as long as they know it. It renders nothing.
#pragma once

#include <map>
#include <span>

#include "core/chat/reply/syntax.hpp"
#include "core/chat/transcript/seams.hpp"
#include "core/chat/transcript/tool_log.hpp"
#include "core/chat/transcript/transcript_cursor.hpp"

namespace reprise::transcript {

/// What stays the same from one request to the next.
struct Setting {
  const Tokenizer& tokenizer;
  const Seams& seams;
  const ReplySyntax& syntax;
  TranscriptStore& records;
  bool shows_speakers = false;  ///< The template writes the name of the assistant that spoke.
  bool appends_tools = false;   ///< As PromptBuilder::Options has it.
};

struct TranscriptMatch {
  TranscriptCursor cursor;  ///< After the last of `turns`.
  /// It ends with the request's list, which holds from `change` on.
  ToolLog tools;
  std::vector<Segment> turns;
  std::size_t done = 0;  ///< The messages in `turns`.
  /// What the model is told about its tools, by the message that it ends.
  std::map<std::size_t, std::string> notices;
  Key tools_before{};      ///< The list after `turns`.
  std::size_t change = 0;  ///< The last message that is not the assistant's.
  Key openings{};          ///< Where the lists that this conversation's opening has had are filed.
  Key snapshot{};          ///< Where the snapshot of this turn is to be filed.
  bool has_all_replies =
      false;  ///< No reply is left for the template, and none is to be continued.
};

/// `root` covers the template, the vocabulary and the variables. Follows no turn from message
/// `limit` on. The opening gets other tools than the request's only if that leads to a sampled
/// reply, and never none if the request has some. If memory has all of the conversation's replies,
/// the tiers are not asked.
TranscriptMatch recall(const Setting& setting, const Key& root, const Conversation& conversation,
                       std::size_t limit);

/// Lets `recall` find this opening's list from a request that has another.
void file_opening(TranscriptCursor& cursor, const Key& openings, const Key& tools);

}  // namespace reprise::transcript
