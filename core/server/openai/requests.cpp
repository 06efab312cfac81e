#include "core/server/openai/requests.hpp"

#include <array>
#include <utility>

#include "core/chat/pipeline/pipeline.hpp"
#include "core/server/common_fields.hpp"
#include "core/server/compat_fields.hpp"
#include "core/server/openai/shared_fields.hpp"

namespace reprise::openai {
namespace {

constexpr std::int64_t kMostLogprobs = 20;
/// OpenAI's default for a raw completion, where a base model would never stop by itself.
constexpr std::uint32_t kCompletionTokens = 16;

void require_one(const Field& count) {
  if (count && !count.is("1")) count.refuse("must be 1; send one request for each reply");
}

/// The fields that both routes have.
ReplyOptions parse_reply_options(RequestBody& body, std::int64_t least_tokens, Request& request) {
  require_one(body["n"]);
  const std::optional<std::uint32_t> predicted = std::exchange(request.max_tokens, {});
  for (const char* key : {"max_completion_tokens", "max_tokens"}) {
    const Field field = body[key];
    if (!field || field.is("-1")) continue;  // To llama-server, -1 is no limit.
    const std::uint32_t count = field.integer(least_tokens, kLargestCount);
    if (!request.max_tokens) request.max_tokens = count;
    if (request.max_tokens != count)
      body.warn("max_tokens has no effect beside max_completion_tokens");
  }
  if (predicted) request.max_tokens = predicted;
  return {.stream = body["stream"].boolean_or(false),
          .usage_chunk = body["stream_options"]["include_usage"].boolean_or(false)};
}

/// Sets the prompt, and returns how many tokens were put before the client's own.
std::size_t parse_raw_prompt(const ChatPipeline& pipeline, Field prompt, Request& request) {
  if (prompt.is_array() && (prompt.at(0).is_string() || prompt.at(0).is_array())) {
    if (prompt.size() > 1) prompt.refuse("holds several prompts; send one request for each");
    prompt = prompt.at(0);
  }
  if (prompt.is_string()) {
    const std::size_t added = pipeline.set_raw_prompt(prompt.string(), request);
    if (request.prompt.empty()) prompt.refuse("is empty; give the model some text to continue");
    return added;
  }
  if (!prompt.is_array() || prompt.size() == 0)
    prompt.expected("a string or an array of token ids");
  for (std::size_t i = 0; i < prompt.size(); ++i) {
    request.prompt.push_back(static_cast<Token>(prompt.at(i).integer(0, last_token(pipeline))));
  }
  return 0;
}

/// Its text is all answer, and no parser follows it to check what masks cannot enforce.
void constrain_completion(const ChatPipeline& pipeline, RequestBody& body, Request& request) {
  OutputOptions output_options;
  parse_compat_output_options(body, output_options);
  parse_answer_format(body["response_format"], "json_schema", output_options);
  const bool strict = std::exchange(output_options.strict_answer, false);
  ConstrainedReply constrained = pipeline.constrain_raw(output_options);
  for (std::string& warning : constrained.warnings) {
    if (strict) throw Error(warning + "; remove them, or use /v1/chat/completions");
    body.warn(std::move(warning));
  }
  request.constraint = std::move(constrained.constraint);
}

}  // namespace

ParsedChat parse_chat(const RouteCall& call, RequestBody& body) {
  ParsedChat parsed{parse_common_chat(call, body, "stop")};
  ChatRequest& chat = parsed.chat;
  parsed.reply = parse_reply_options(body, 1, chat.request);
  const Field top = body["top_logprobs"];
  const std::uint32_t alternatives = top ? top.integer(0, kMostLogprobs) : 0;
  parsed.reply.logprobs = body["logprobs"].boolean_or(false);
  if (parsed.reply.logprobs) {
    chat.request.logprobs = alternatives;
  } else if (alternatives > 0) {
    top.refuse("needs logprobs; set logprobs to true");
  }
  chat.conversation.messages = parse_messages(body, picture_reader(call.pipeline, chat));
  // Without this a new turn opens, since opencode ends with an assistant message at its step limit.
  const Field continues = body["continue_final_message"];
  if (continues.boolean_or(false) && !continue_last_message(chat.conversation)) {
    continues.refuse("needs a last message that is the assistant's, and has no calls; add one");
  }
  if (body["echo"].boolean_or(false)) body["echo"].refuse("is only for /v1/completions; remove it");
  parse_tools(body, chat, parsed.reply);
  parse_tool_choice(body, chat, [](const Field& tool) {
    return tool[tool["custom"] ? "custom" : "function"]["name"].string();
  });
  parse_answer_format(body["response_format"], "json_schema", chat.output_options);
  parse_reasoning(body, body["reasoning_effort"], chat);
  parsed.reply.shows_reasoning =
      body["include_reasoning"].boolean_or(true) && !body["reasoning"]["exclude"].boolean_or(false);
  if (const Field kinds = body["modalities"]; kinds && !kinds.is(R"(["text"])")) {
    kinds.refuse(R"(is not supported, and would change the result; use ["text"])");
  }
  warn_unless(body, body["store"], "false");
  chat.request.report.warnings = body.warnings();
  return parsed;
}

ParsedCompletion parse_completion(const RouteCall& call, RequestBody& body) {
  const ChatPipeline& pipeline = call.pipeline;
  ParsedCompletion parsed{parse_common(call, body, "stop")};
  Request& request = parsed.request;
  parsed.reply = parse_reply_options(body, 0, request);
  const bool is_unlimited = body["max_tokens"].is("-1") || body["n_predict"].is("-1");
  if (!request.max_tokens && !is_unlimited) request.max_tokens = kCompletionTokens;
  require_one(body["best_of"]);
  if (const Field suffix = body["suffix"]; !suffix.string_or_empty().empty()) {
    suffix.refuse("is not supported; write the model's fill-in-the-middle tokens in the prompt");
  }
  if (const Field logprobs = body["logprobs"]; logprobs && !logprobs.is("false")) {
    request.logprobs = logprobs.integer(0, kMostLogprobs);
    parsed.reply.logprobs = true;
  }
  const auto added =
      static_cast<std::ptrdiff_t>(parse_raw_prompt(pipeline, body["prompt"], request));
  if (body["echo"].boolean_or(false)) {
    parsed.reply.echo.assign(request.prompt.begin() + added, request.prompt.end());
    request.score_prompt = parsed.reply.logprobs;
  }
  throw_if_hung_up(call.hung_up);
  constrain_completion(pipeline, body, request);
  request.report.warnings = body.warnings();
  return parsed;
}

}  // namespace reprise::openai
