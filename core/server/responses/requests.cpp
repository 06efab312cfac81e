#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"
#include "core/server/common_fields.hpp"
#include "core/server/openai/replies.hpp"
#include "core/server/openai/shared_fields.hpp"
#include "core/server/responses/responses.hpp"
#include "core/server/responses/store.hpp"

namespace reprise::responses {
namespace {

/// Leaving these out would give an answer to another question.
void refuse_hosted_state(RequestBody& body) {
  for (const char* key : {"conversation", "prompt"}) {
    if (const Field field = body[key]) {
      field.refuse("is not supported; send the items in input, or use previous_response_id");
    }
  }
  if (body["background"].boolean_or(false)) {
    body["background"].refuse("is not supported; stream the response, or wait for it");
  }
}

Input earlier_input(ResponseStore& store, const Partition& partition, const Field& previous) {
  if (!previous) return {};
  if (auto input = store.find(partition, previous.string())) return std::move(*input);
  throw ApiError({400,
                  fmt::format("previous_response_id {} is not known: responses are kept in memory "
                              "for a while, unless store is false; send the whole history in input",
                              quote(previous.string())),
                  previous.name(), "previous_response_not_found"});
}

void parse_settings(RequestBody& body, ChatRequest& chat) {
  if (const Field most = body["max_output_tokens"]) {
    chat.request.max_tokens = most.integer(1, kLargestCount);
  }
  openai::parse_tool_choice(body, chat, model_name);
  openai::parse_answer_format(body["text"]["format"], "", chat.output_options);
  openai::parse_reasoning(body, body["reasoning"]["effort"], chat);
  warn_unless(body, body["truncation"], R"("disabled")");
  warn_unless(body, body["include"], "[]");
}

std::string repeated_settings(RequestBody& body, const ChatRequest& chat) {
  const auto as_sent = [&](const char* key, Json absent) {
    const Field field = body[key];
    return field ? parse_json(field.text(), key) : std::move(absent);
  };
  return dump_json(
      {{"previous_response_id", as_sent("previous_response_id", nullptr)},
       {"max_output_tokens", as_sent("max_output_tokens", nullptr)},
       {"instructions", as_sent("instructions", nullptr)},
       {"metadata", as_sent("metadata", Json::object())},
       {"text", as_sent("text", {{"format", {{"type", "text"}}}})},
       {"reasoning", as_sent("reasoning", {{"effort", nullptr}, {"summary", nullptr}})},
       {"temperature", chat.request.sampling.temperature},
       {"top_p", chat.request.sampling.top_p},
       {"parallel_tool_calls", !chat.output_options.one_call},
       {"tool_choice", as_sent("tool_choice", "auto")},
       {"tools", as_sent("tools", Json::array())}});
}

/// Events repeat the request's settings, so until those are read there are only comments.
StreamShape shape_before_parsing(const ModelInfo& model) {
  const auto failure = [model](const Refusal& refusal) {
    const char* usual = R"({"parallel_tool_calls": true, "tool_choice": "auto", "tools": []})";
    return response_encoder(model, {new_id("resp_"), usual})->stream_failure(refusal);
  };
  return {[] { return kHeartbeatComment; }, failure};
}

void create_response(const RouteCall& call, const std::shared_ptr<ResponseStore>& store) {
  RequestBody body(call.request.body);
  refuse_hosted_state(body);
  ChatRequest chat = parse_common_chat(call, body, "stop");
  const Partition partition = chat.request.partition;
  const Field previous = body["previous_response_id"];
  Input input = earlier_input(*store, partition, previous);
  parse_input(body, picture_reader(call.pipeline, chat), *store, partition, input);

  ResponseOptions options{.id = new_id("resp_"),
                          .tools = parse_tools(body, input.loaded_tools, chat)};
  if (body["store"].boolean_or(true) && chat.request.cacheable) {
    options.store = [store, partition, id = options.id, before = previous.string_or_empty(),
                     history = input,
                     room = call.memory.response_bytes](Message reply, ReplyItems items) mutable {
      history.messages.push_back(std::move(reply));
      const bool kept = store->add(partition, id, before, std::move(history), room);
      for (auto& [item, part] : items) store->add_item(partition, item, std::move(part), room);
      return kept;
    };
  }
  std::vector<Message>& messages = chat.conversation.messages = std::move(input.messages);
  // Instructions belong to one request, so they are not stored.
  if (std::string instructions = body["instructions"].string_or_empty(); !instructions.empty()) {
    messages.insert(messages.begin(), {Role::system, std::move(instructions)});
  }
  parse_settings(body, chat);
  options.repeated = repeated_settings(body, chat);
  const bool stream = body["stream"].boolean_or(false);
  chat.request.report.warnings = body.warnings();

  const auto encoder = response_encoder(call.pipeline.model(), std::move(options));
  call.early_stream->respell({std::bind_front(&ResponseEncoder::heartbeat, encoder),
                              std::bind_front(&ResponseEncoder::stream_failure, encoder)});
  try {
    generate(call, std::move(chat), encoder, stream);
  } catch (const PromptTooLong& error) {
    if (!stream) throw;
    // Older versions of Codex know an overflow only as a stream's failure.
    log::warning(fmt::format("refused POST {}: {}", quote(call.request.path), error.what()));
    call.early_stream->fail({400, error.what(), "", "context_length_exceeded"});
  }
}

}  // namespace

Route route(std::optional<std::chrono::milliseconds> max_age) {
  const auto store = std::make_shared<ResponseStore>(max_age);
  return {"POST", "/v1/responses", [store](const RouteCall& call) { create_response(call, store); },
          openai::error_json, shape_before_parsing};
}

}  // namespace reprise::responses
