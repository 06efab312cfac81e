#include "core/server/common_fields.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/chat/pipeline/pipeline.hpp"
#include "core/lib/base/strings.hpp"
#include "core/server/compat_fields.hpp"

namespace reprise {
namespace {

constexpr std::size_t kMostStops = 64;
constexpr std::size_t kLongestStop = 1024;

/// llama-server also takes pairs, text for its tokens, and false for a ban.
void parse_logit_bias(const Field& biases, const ChatPipeline& pipeline, Sampling& sampling) {
  const auto add = [&](std::span<const Token> tokens, const Field& bias) {
    if (!bias) return;
    const double value = bias.is("false") ? -INFINITY : bias.number(-100, 100);
    for (const Token token : tokens) sampling.logit_bias.emplace_back(token, value);
  };
  const auto tokens_of = [&](const std::string& text) {
    return pipeline.tokenizer().encode({text, {{0, text.size()}}});
  };
  if (biases.is_array()) {
    for (std::size_t i = 0; i < biases.size(); ++i) {
      const Field pair = biases.at(i);
      if (pair.size() != 2) pair.expected("a token and its bias");
      add(pair.at(0).is_string()
              ? tokens_of(pair.at(0).string())
              : std::vector<Token>(1, pair.at(0).integer(0, last_token(pipeline))),
          pair.at(1));
    }
    return;
  }
  for (const auto& [key, bias] : biases.members()) {
    Token token = -1;
    const char* end = key.data() + key.size();
    const bool is_id = std::from_chars(key.data(), end, token).ptr == end;
    if (is_id && (token < 0 || token > last_token(pipeline))) {
      biases.refuse(fmt::format("has the key {}; use token ids from 0 to {}, as /tokenize gives",
                                quote(key), last_token(pipeline)));
    }
    add(is_id ? std::vector{token} : tokens_of(key), bias);
  }
}

/// Whether the request cuts the tail off in some way of its own.
bool has_cut_off(RequestBody& body) {
  return (body["top_k"] && body["top_k"].integer(-1, kLargestCount) > 0) ||
         (body["top_p"] && body["top_p"].number(0, 1) < 1) ||
         (body["min_p"] && body["min_p"].number(0, 1) > 0);
}

void parse_sampling(RequestBody& body, const ChatPipeline& pipeline, Sampling& sampling) {
  if (!pipeline.model().states_cut_off && has_cut_off(body)) {
    sampling.top_k = 0;
    sampling.top_p = 1;
    sampling.min_p = 0;
  }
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
  if (has_seed(body)) sampling.seed = body["seed"].bits();
  parse_logit_bias(body["logit_bias"], pipeline, sampling);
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

std::int64_t last_token(const ChatPipeline& pipeline) {
  return std::int64_t{pipeline.model().vocabulary} - 1;
}

bool has_seed(RequestBody& body) {
  // llama-server and vLLM draw a seed for -1, and the former also for its 32 bits.
  const Field seed = body["seed"];
  return seed && !seed.is("-1") && !seed.is("4294967295");
}

void read_model_name(RequestBody& body, const ModelInfo& served, bool names_it) {
  const Field model = body["model"];
  if (!model || model.string() == served.name || names_it) return;
  body.warn(fmt::format("model has no effect: this server has {}, not {}", quote(served.name),
                        quote(model.string())));
}

Request parse_common(const RouteCall& call, RequestBody& body, std::string_view stop_key) {
  const ChatPipeline& pipeline = call.pipeline;
  Request request = pipeline.default_request();
  request.partition = Partition(call.partition.owner(), body["cache_salt"].string_or_empty());
  request.report.timings.load = call.load_seconds;
  read_model_name(body, pipeline.model(), call.names_model);
  parse_sampling(body, pipeline, request.sampling);
  request.stop = parse_stops(body, body[stop_key]);
  request.ignore_eos = body["ignore_eos"].boolean_or(false);
  parse_compat_fields(pipeline, body, request);
  // The second is llama-server's name for it.
  for (const char* key : {"cache", "cache_prompt"}) {
    if (!body[key].boolean_or(true)) request.cacheable = false;
  }
  return request;
}

ChatRequest parse_common_chat(const RouteCall& call, RequestBody& body, std::string_view stop_key) {
  ChatRequest chat{.request = parse_common(call, body, stop_key), .hung_up = call.hung_up};
  if (const Field variables = body["chat_template_kwargs"]) {
    chat.conversation.template_variables = variables.object_text();
  }
  chat.conversation.add_generation_prompt = body["add_generation_prompt"].boolean_or(true);
  parse_compat_output_options(body, chat.output_options);
  chat.compress = body["compress"].boolean_or(true);
  return chat;
}

ReadPicture picture_reader(const ChatPipeline& pipeline, const ChatRequest& chat) {
  return [&pictures = pipeline.pictures(), partition = chat.request.partition,
          hung_up = chat.hung_up](std::string_view base64, std::string_view where) {
    throw_if_hung_up(hung_up);
    return pictures.read(base64, where, partition);
  };
}

void warn_unless(RequestBody& body, const Field& field, std::string_view usual_json) {
  if (field && !field.is(usual_json)) body.warn(field.name() + " has no effect");
}

bool continue_last_message(Conversation& conversation) {
  std::vector<Message>& messages = conversation.messages;
  auto first = messages.end();
  for (; first != messages.begin() && std::prev(first)->role == Role::assistant; --first) {
    if (!std::prev(first)->tool_calls.empty()) return false;
  }
  if (first == messages.end()) return false;
  Message& reply_start = conversation.reply_start.emplace(Message{Role::assistant});
  for (auto item = first; item != messages.end(); ++item) {
    reply_start.reasoning += item->reasoning;
    reply_start.content += item->content;
  }
  messages.erase(first, messages.end());
  if (messages.empty()) messages.push_back({Role::user});
  conversation.add_generation_prompt = true;
  return true;
}

void warn_of_unknown(RequestBody& body, const Field& type) {
  body.warn(fmt::format("{} has no effect: what is of the type {} is left out of the prompt",
                        type.name(), quote(type.string())));
}

}  // namespace reprise
