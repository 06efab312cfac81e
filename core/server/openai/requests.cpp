#include "core/server/openai/requests.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "core/base/strings.hpp"
#include "core/server/prompt.hpp"

namespace reprise::openai {
namespace {

constexpr std::int64_t kLargestCount = std::numeric_limits<std::uint32_t>::max();
constexpr std::int64_t kMostLogprobs = 20;
constexpr std::size_t kMostStops = 64;
constexpr std::size_t kLongestStop = 1024;
/// OpenAI's default for a raw completion, where a base model would never stop by itself.
constexpr std::uint32_t kCompletionTokens = 16;

std::int64_t last_token(const Service& service) {
  return std::int64_t{service.runner->capacity().vocabulary} - 1;
}

void parse_logit_bias(const Field& biases, const Service& service, Sampling& sampling) {
  for (const auto& [key, bias] : biases.members()) {
    Token token = -1;
    const char* end = key.data() + key.size();
    if (std::from_chars(key.data(), end, token).ptr != end || token < 0 ||
        token > last_token(service)) {
      biases.refuse(fmt::format("has the key {}; use token ids from 0 to {}, as /tokenize gives",
                                quote(key), last_token(service)));
    }
    if (bias) sampling.logit_bias.emplace_back(token, bias.number(-100, 100));
  }
}

void parse_sampling(RequestBody& body, const Service& service, Sampling& sampling) {
  const auto set = [&](std::string_view key, double& value, double least, double most) {
    if (const Field field = body[key]) value = field.number(least, most);
  };
  set("temperature", sampling.temperature, 0, 2);
  set("top_p", sampling.top_p, 0, 1);
  set("min_p", sampling.min_p, 0, 1);
  set("presence_penalty", sampling.presence_penalty, -2, 2);
  set("frequency_penalty", sampling.frequency_penalty, -2, 2);
  set("repetition_penalty", sampling.repetition_penalty, 0.01, 10);
  if (const Field top_k = body["top_k"]) {
    // vLLM's clients turn it off with -1.
    sampling.top_k = std::max<std::int64_t>(top_k.integer(-1, kLargestCount), 0);
  }
  if (const Field seed = body["seed"]) sampling.seed = seed.bits();
  parse_logit_bias(body["logit_bias"], service, sampling);
}

std::vector<std::string> parse_stops(RequestBody& body) {
  std::vector<std::string> stops;
  const auto add = [&](const Field& stop) {
    if (stop.string().size() > kLongestStop) {
      stop.refuse(fmt::format("is over {} bytes long; shorten it", kLongestStop));
    }
    if (stop.string().empty()) return body.warn(stop.name() + " has no effect: it is empty");
    stops.push_back(stop.string());
  };
  const Field field = body["stop"];
  if (field.is_string()) {
    add(field);
  } else if (field) {
    if (!field.is_array() || field.size() > kMostStops) {
      field.expected(fmt::format("a string or an array of at most {} strings", kMostStops));
    }
    for (std::size_t i = 0; i < field.size(); ++i) add(field.at(i));
  }
  return stops;
}

void require_one(const Field& count) {
  if (count && !count.is("1")) count.refuse("must be 1; send one request for each reply");
}

/// For a field that we lack: harmless while it asks for what happens anyway.
void warn_unless(RequestBody& body, std::string_view key, std::string_view usual_json) {
  const Field field = body[key];
  if (field && !field.is(usual_json)) body.warn(field.name() + " has no effect");
}

/// The fields that both routes have.
ParsedRequest parse_common(const Service& service, RequestBody& body, std::int64_t least_tokens) {
  ParsedRequest parsed{default_request(service)};
  Request& request = parsed.request;
  if (const Field model = body["model"]; model && model.string() != service.name) {
    body.warn(fmt::format("model has no effect: this server has {}, not {}", quote(service.name),
                          quote(model.string())));
  }
  require_one(body["n"]);
  parse_sampling(body, service, request.sampling);
  request.stop = parse_stops(body);
  request.ignore_eos = body["ignore_eos"].boolean_or(false);
  // The second is llama-server's name for it.
  for (const char* key : {"cache", "cache_prompt"}) {
    if (!body[key].boolean_or(true)) request.cache = false;
  }
  for (const char* key : {"max_completion_tokens", "max_tokens"}) {
    const Field field = body[key];
    if (!field) continue;
    const std::uint32_t count = field.integer(least_tokens, kLargestCount);
    if (!request.max_tokens) request.max_tokens = count;
    if (request.max_tokens != count)
      body.warn("max_tokens has no effect beside max_completion_tokens");
  }
  parsed.reply.stream = body["stream"].boolean_or(false);
  parsed.reply.usage_chunk = body["stream_options"]["include_usage"].boolean_or(false);
  return parsed;
}

/// Sets the prompt, and returns how many tokens were put before the client's own.
std::size_t parse_raw_prompt(const Service& service, Field prompt, Request& request) {
  if (prompt.is_array() && (prompt.at(0).is_string() || prompt.at(0).is_array())) {
    if (prompt.size() > 1) prompt.refuse("holds several prompts; send one request for each");
    prompt = prompt.at(0);
  }
  if (prompt.is_string()) {
    request.prompt = service.tokenizer->encode({prompt.string()});
    const std::size_t added = add_prefix(*service.tokenizer, request.prompt);
    if (request.prompt.empty()) prompt.refuse("is empty; give the model some text to continue");
    return added;
  }
  if (!prompt.is_array() || prompt.size() == 0)
    prompt.expected("a string or an array of token ids");
  for (std::size_t i = 0; i < prompt.size(); ++i) {
    request.prompt.push_back(static_cast<Token>(prompt.at(i).integer(0, last_token(service))));
  }
  return 0;
}

}  // namespace

ParsedRequest parse_chat(const Service& service, RequestBody& body) {
  ParsedRequest parsed = parse_common(service, body, 1);
  const Field top = body["top_logprobs"];
  const std::uint32_t alternatives = top ? top.integer(0, kMostLogprobs) : 0;
  parsed.reply.logprobs = body["logprobs"].boolean_or(false);
  if (parsed.reply.logprobs) {
    parsed.request.logprobs = alternatives;
  } else if (alternatives > 0) {
    top.refuse("needs logprobs; set logprobs to true");
  }
  Conversation conversation = parse_conversation(body);
  if (!conversation.tools.empty() || !body["tool_choice"].is(R"("none")")) {
    warn_unless(body, "tool_choice", R"("auto")");
  }
  warn_unless(body, "parallel_tool_calls", "true");
  warn_unless(body, "response_format", R"({"type": "text"})");
  warn_unless(body, "modalities", R"(["text"])");
  warn_unless(body, "store", "false");
  parsed.request.warnings = body.warnings();
  parsed.prompt_text = parsed.turn.begin(parsed.request, service, std::move(conversation));
  return parsed;
}

ParsedRequest parse_completion(const Service& service, RequestBody& body) {
  ParsedRequest parsed = parse_common(service, body, 0);
  Request& request = parsed.request;
  if (!request.max_tokens) request.max_tokens = kCompletionTokens;
  require_one(body["best_of"]);
  if (const Field suffix = body["suffix"]; !suffix.string_or_empty().empty()) {
    suffix.refuse("is not supported; write the model's fill-in-the-middle tokens in the prompt");
  }
  if (const Field logprobs = body["logprobs"]; logprobs && !logprobs.is("false")) {
    request.logprobs = logprobs.integer(0, kMostLogprobs);
    parsed.reply.logprobs = true;
  }
  const auto added =
      static_cast<std::ptrdiff_t>(parse_raw_prompt(service, body["prompt"], request));
  if (body["echo"].boolean_or(false)) {
    parsed.reply.echo.assign(request.prompt.begin() + added, request.prompt.end());
    request.score_prompt = parsed.reply.logprobs;
  }
  request.warnings = body.warnings();
  return parsed;
}

}  // namespace reprise::openai
