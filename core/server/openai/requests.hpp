// Parses Chat Completions into a ChatRequest, and raw completions into Choices. All of these
// throw Error for a request that must be refused.
#pragma once

#include <set>

#include "core/chat/pipeline/chat_turn.hpp"
#include "core/server/choices.hpp"
#include "core/server/content.hpp"
#include "core/server/fields.hpp"
#include "core/server/route.hpp"

namespace reprise::openai {

/// What the client asked of the reply's form.
struct ReplyOptions {
  bool stream = false;
  bool usage_chunk = false;  ///< The usage comes in a chunk of its own, with no choice in it.
  bool logprobs = false;
  bool shows_reasoning = true;
  std::uint32_t choices_per_prompt = 1;
  /// Unless empty, each prompt as it is to be repeated: without a start token that we added.
  std::vector<std::vector<Token>> echoes;
  std::set<std::string> custom_tools;
  bool function_call = false;  ///< The client knows only the older spelling of a call.
};

struct ParsedChat {
  ChatRequest chat;
  ReplyOptions reply;
};

struct ParsedCompletion {
  Choices choices;
  ReplyOptions reply;
};

ParsedChat parse_chat(const RouteCall& call, RequestBody& body);
ParsedCompletion parse_completion(const RouteCall& call, RequestBody& body);

// The parts of a chat request that the template sees.
std::vector<Message> parse_messages(RequestBody& body, const ReadPicture& pictures);
/// `tools`, and the older `functions` with their `function_call`.
void parse_tools(RequestBody& body, ChatRequest& chat, ReplyOptions& reply);

}  // namespace reprise::openai
