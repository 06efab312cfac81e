// Follows a conversation down the transcript tree for as long as the tree knows its messages. An
// assistant's message also matches if it is an echo of a reply that was sampled there (echo.hpp).
// Any other change is an edit: the match ends, and the segments before it keep their tokens.
// Nothing is rendered here.
#pragma once

#include <map>
#include <span>

#include "core/chat/reply/syntax.hpp"
#include "core/chat/template/message_delimiters.hpp"
#include "core/chat/transcript/tool_log.hpp"
#include "core/chat/transcript/transcript_cursor.hpp"

namespace reprise::transcript {

/// What matching needs of the model, which is the same for every request.
struct MatchContext {
  const Tokenizer& tokenizer;
  const chat::MessageDelimiters& delimiters;
  const ReplySyntax& syntax;
  TranscriptStore& store;
  bool shows_speakers = false;  ///< The template writes the name of the assistant that spoke.
  bool appends_tools = false;   ///< A tool that is added or removed leaves the opening as it is.
};

struct TranscriptMatch {
  TranscriptCursor cursor;  ///< It stands after the last of `segments`.
  /// The conversation's tools. It ends with the request's list, which holds from `last_input` on.
  ToolLog tools;
  std::vector<Segment> segments;
  std::size_t matched = 0;  ///< How many messages `segments` stand for.
  /// What the model is told about changed tools, by the index of the message that the notice ends.
  std::map<std::size_t, std::string> notices;
  Key tools_before{};          ///< The key of the list that holds at the end of `segments`.
  std::size_t last_input = 0;  ///< The index of the last message that is not the assistant's.
  Key openings{};              ///< The key of the node with the lists that this opening has had.
  Key snapshot{};              ///< The key under which this turn's snapshot is to be stored.
  /// Whether no reply is left for the template to render, and none is to be continued.
  bool has_all_replies = false;
};

/// `root` covers the template, the vocabulary, the variables and the partition. No segment from
/// message `limit` on is matched, nor any of a conversation that is only its opening: the messages
/// before the first reply.
///
/// The opening shows other tools than the request's only if that leads to a sampled reply, and
/// never none if the request has some. Unless `appends_tools` is set, they must also have the same
/// names, or the request none.
///
/// If memory has all of the conversation's replies, the tiers are not asked. Otherwise a stored
/// snapshot outranks this server's own nodes, so that whoever gave the last reply decides the
/// tokens before it.
TranscriptMatch match_transcript(const MatchContext& context, const Key& root,
                                 const Conversation& conversation, std::size_t limit);

/// Notes that an opening has shown this list of tools, so that a request with another list can find
/// it. The last eight lists of each opening are kept.
void remember_opening_tools(TranscriptCursor& cursor, const Key& openings, const Key& tools);

}  // namespace reprise::transcript
