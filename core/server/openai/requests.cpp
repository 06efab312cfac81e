#include "core/server/openai/requests.hpp"

#include <fmt/format.h>

#include <span>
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

/// The fields that both routes have.
ReplyOptions parse_reply_options(RequestBody& body, std::int64_t least_tokens, Request& request) {
  const Field n = body["n"];
  const std::uint32_t choices = n ? n.integer(1, kMostChoicesPerPrompt) : 1;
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
          .usage_chunk = body["stream_options"]["include_usage"].boolean_or(false),
          .choices_per_prompt = choices};
}

/// Sets the prompt, and returns how many tokens were put before the client's own.
std::size_t parse_raw_prompt(const ChatPipeline& pipeline, const Field& prompt, Request& request) {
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

/// The prompts that the field holds: itself, or each of a list.
std::vector<Field> listed_prompts(const Field& prompt, std::uint32_t choices_per_prompt) {
  if (!prompt.is_array() || !(prompt.at(0).is_string() || prompt.at(0).is_array())) return {prompt};
  if (prompt.size() * choices_per_prompt > kMostChoices) {
    prompt.refuse(
        fmt::format("holds {} prompts with n of {}, and a request may have {} choices in all; send "
                    "fewer at once",
                    prompt.size(), choices_per_prompt, kMostChoices));
  }
  std::vector<Field> prompts;
  prompts.reserve(prompt.size());
  for (std::size_t i = 0; i < prompt.size(); ++i) prompts.push_back(prompt.at(i));
  return prompts;
}

/// Returns a request with this prompt alone, which the engine will take, and how many tokens were
/// put before the client's own. Of several prompts, a refusal names the one that is at fault.
std::pair<Request, std::size_t> checked_prompt(const ChatPipeline& pipeline, const Field& prompt,
                                               bool is_one_of_several) {
  const auto named = [&](const Error& error, const char* code) {
    return ApiError({400, fmt::format("{}: {}", prompt.name(), error.what()), prompt.name(), code});
  };
  try {
    Request alone;
    const std::size_t added = parse_raw_prompt(pipeline, prompt, alone);
    pipeline.check(alone);
    return {std::move(alone), added};
  } catch (const ApiError&) {
    throw;
  } catch (const PromptTooLong& error) {
    if (!is_one_of_several) throw;
    throw named(error, "context_length_exceeded");
  } catch (const Error& error) {
    if (!is_one_of_several) throw;
    throw named(error, "");
  }
}

void parse_raw_prompts(const RouteCall& call, RequestBody& body, ParsedCompletion& parsed) {
  Choices& choices = parsed.choices;
  const std::vector<Field> prompts = listed_prompts(body["prompt"], choices.per_prompt);
  const bool shares_seed = has_seed(body);
  for (const Field& prompt : prompts) {
    throw_if_hung_up(call.hung_up);
    auto [alone, added] = checked_prompt(call.pipeline, prompt, prompts.size() > 1);
    if (choices.echoes) {
      const auto own = std::span(alone.prompt).subspan(added);
      parsed.reply.echoes.emplace_back(own.begin(), own.end());
    }
    // Each is sampled as it would be alone, so without a seed equal prompts get different replies.
    choices.prompts.push_back(
        {std::move(alone.prompt), shares_seed ? choices.common.sampling.seed : random_bits()});
  }
}

/// Its text is all answer, and no parser follows it to check what masks cannot enforce.
void constrain_completion(const ChatPipeline& pipeline, RequestBody& body, Choices& choices) {
  OutputOptions output_options;
  parse_compat_output_options(body, output_options);
  parse_answer_format(body["response_format"], "json_schema", output_options);
  const bool strict = std::exchange(output_options.strict_answer, false);
  ConstrainedReply constrained = pipeline.constrain_raw(output_options);
  for (std::string& warning : constrained.warnings) {
    if (strict) throw Error(warning + "; remove them, or use /v1/chat/completions");
    body.warn(std::move(warning));
  }
  if (!constrained.another) return;
  choices.renew = [another = std::move(constrained.another)](Request& request) {
    request.constraint = another();
  };
}

}  // namespace

ParsedChat parse_chat(const RouteCall& call, RequestBody& body) {
  ParsedChat parsed{parse_common_chat(call, body, "stop")};
  ChatRequest& chat = parsed.chat;
  parsed.reply = parse_reply_options(body, 1, chat.request);
  chat.choices = parsed.reply.choices_per_prompt;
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
  ParsedCompletion parsed{{parse_common(call, body, "stop")}};
  Choices& choices = parsed.choices;
  Request& request = choices.common;
  parsed.reply = parse_reply_options(body, 0, request);
  choices.per_prompt = parsed.reply.choices_per_prompt;
  const bool is_unlimited = body["max_tokens"].is("-1") || body["n_predict"].is("-1");
  if (!request.max_tokens && !is_unlimited) request.max_tokens = kCompletionTokens;
  if (const Field best_of = body["best_of"];
      best_of && best_of.integer(1, kLargestCount) > choices.per_prompt) {
    best_of.refuse("is not supported above n; raise n, and choose by logprobs");
  }
  if (const Field suffix = body["suffix"]; !suffix.string_or_empty().empty()) {
    suffix.refuse("is not supported; write the model's fill-in-the-middle tokens in the prompt");
  }
  if (const Field logprobs = body["logprobs"]; logprobs && !logprobs.is("false")) {
    request.logprobs = logprobs.integer(0, kMostLogprobs);
    parsed.reply.logprobs = true;
  }
  choices.echoes = body["echo"].boolean_or(false);
  request.score_prompt = choices.echoes && parsed.reply.logprobs;
  // Evaluation harnesses ask for one token and drop the last score, whatever that token was.
  request.score_end = request.score_prompt;
  parse_raw_prompts(call, body, parsed);
  throw_if_hung_up(call.hung_up);
  constrain_completion(pipeline, body, choices);
  request.report.warnings = body.warnings();
  return parsed;
}

}  // namespace reprise::openai
