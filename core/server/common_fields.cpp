#include "core/server/common_fields.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "core/base/strings.hpp"
#include "core/server/prompt.hpp"

namespace reprise {
namespace {

constexpr std::size_t kMostStops = 64;
constexpr std::size_t kLongestStop = 1024;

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

std::vector<std::string> parse_stops(RequestBody& body, const Field& field) {
  std::vector<std::string> stops;
  const auto add = [&](const Field& stop) {
    if (stop.string().size() > kLongestStop) {
      stop.refuse(fmt::format("is over {} bytes long; shorten it", kLongestStop));
    }
    if (stop.string().empty()) return body.warn(stop.name() + " has no effect: it is empty");
    stops.push_back(stop.string());
  };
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

}  // namespace

std::int64_t last_token(const Service& service) {
  return std::int64_t{service.runner->capacity().vocabulary} - 1;
}

Request parse_common(const Service& service, RequestBody& body, std::string_view stop_key) {
  Request request = default_request(service);
  if (const Field model = body["model"]; model && model.string() != service.name) {
    body.warn(fmt::format("model has no effect: this server has {}, not {}", quote(service.name),
                          quote(model.string())));
  }
  parse_sampling(body, service, request.sampling);
  request.stop = parse_stops(body, body[stop_key]);
  request.ignore_eos = body["ignore_eos"].boolean_or(false);
  // The second is llama-server's name for it.
  for (const char* key : {"cache", "cache_prompt"}) {
    if (!body[key].boolean_or(true)) request.cache = false;
  }
  return request;
}

ChatRequest parse_common_chat(const Service& service, RequestBody& body,
                              std::string_view stop_key) {
  ChatRequest chat{parse_common(service, body, stop_key)};
  if (const Field variables = body["chat_template_kwargs"]) {
    chat.conversation.template_variables = variables.object_text();
  }
  chat.conversation.add_generation_prompt = body["add_generation_prompt"].boolean_or(true);
  chat.compress = body["compress"].boolean_or(true);
  return chat;
}

void warn_unless(RequestBody& body, const Field& field, std::string_view usual_json) {
  if (field && !field.is(usual_json)) body.warn(field.name() + " has no effect");
}

void refuse_media(const Field& type) {
  type.refuse(fmt::format("is {}, but this server reads only text and pictures; remove that part",
                          quote(type.string())));
}

void warn_of_unknown(RequestBody& body, const Field& type) {
  body.warn(fmt::format("{} has no effect: what is of the type {} is left out of the prompt",
                        type.name(), quote(type.string())));
}

}  // namespace reprise
