#include "core/server/openai/routes.hpp"

#include "core/chat/embed/embedder.hpp"
#include "core/chat/pipeline/pipeline.hpp"
#include "core/server/common_fields.hpp"
#include "core/server/openai/logprobs.hpp"
#include "core/server/openai/replies.hpp"
#include "core/server/request_memory.hpp"

namespace reprise::openai {
namespace {

/// What a token takes in the answer to /tokenize, as JSON and then as text.
constexpr std::uint64_t kBytesPerId = 48;
constexpr std::uint64_t kBytesPerPiece = 384;
/// The answer to /detokenize has its text twice, and a byte may be escaped as six.
constexpr std::uint64_t kBytesPerTextByte = 32;

void chat_completions(const RouteCall& call) {
  RequestBody body(call.request.body);
  ParsedChat parsed = parse_chat(call, body);
  generate(call, std::move(parsed.chat), chat_encoder(call.pipeline, parsed.reply),
           parsed.reply.stream);
}

void completions(const RouteCall& call) {
  RequestBody body(call.request.body);
  ParsedCompletion parsed = parse_completion(call, body);
  const bool stream = parsed.reply.stream;
  generate(call, std::move(parsed.choices),
           completion_encoder(call.pipeline, std::move(parsed.reply)), stream);
}

void send(const RouteCall& call, Json reply, const std::vector<std::string>& warnings = {}) {
  if (!warnings.empty()) reply["reprise"]["warnings"] = warnings;
  call.responder->send(json_response(dump_json(reply)));
}

/// The router has chosen the model by it.
void accept_model(RequestBody& body) { body["model"].string_or_empty(); }

void apply_template(const RouteCall& call) {
  RequestBody body(call.request.body);
  ChatRequest chat = parse_chat(call, body).chat;
  const std::string prompt = preview(call, chat);
  send(call, {{"prompt", prompt}}, chat.request.report.warnings);
}

Request tokenize_chat(const RouteCall& call, RequestBody& body) {
  ChatRequest chat = parse_chat(call, body).chat;
  preview(call, chat);
  return std::move(chat.request);
}

/// llama-server's clients send `content`. vLLM's send `prompt`, and by default get the start token.
/// `ending` comes with that.
Request tokenize_content(const Tokenizer& tokenizer, RequestBody& body,
                         std::span<const Token> ending = {}) {
  const bool is_prompt = !body["content"] && body["prompt"];
  PromptText text{body[is_prompt ? "prompt" : "content"].string()};
  if (!body["parse_special"].boolean_or(true)) text.literal = {{0, text.text.size()}};
  Request request{tokenizer.encode(text)};
  if (body[is_prompt ? "add_special_tokens" : "add_special"].boolean_or(is_prompt)) {
    add_prefix(tokenizer, request.prompt);
    request.prompt.insert(request.prompt.end(), ending.begin(), ending.end());
  }
  accept_model(body);
  request.report.warnings = body.warnings();
  return request;
}

http::Response tokens_response(const Tokenizer& tokenizer, const Request& request, bool with_pieces,
                               ExtraMemory& extra) {
  extra.add(request.prompt.size() * (with_pieces ? kBytesPerPiece : kBytesPerId), "send less text");
  Json tokens = Json::array();
  for (const Token token : request.prompt) {
    if (with_pieces) {
      const std::string_view piece = tokenizer.piece(token);
      tokens.push_back(
          {{"id", token}, {"piece", is_utf8(piece) ? Json(piece) : byte_values(piece)}});
    } else {
      tokens.push_back(token);
    }
  }
  Json reply = {{"tokens", std::move(tokens)}};
  if (!request.report.warnings.empty()) reply["reprise"]["warnings"] = request.report.warnings;
  return json_response(dump_json(reply));
}

void tokenize(const RouteCall& call) {
  const Tokenizer& tokenizer = call.pipeline.tokenizer();
  RequestBody body(call.request.body);
  const bool with_pieces = body["with_pieces"].boolean_or(false);
  const Request request =
      body["messages"] ? tokenize_chat(call, body) : tokenize_content(tokenizer, body);
  ExtraMemory extra(call.memory, call.request.body);
  call.responder->send(tokens_response(tokenizer, request, with_pieces, extra));
}

/// With `add_special`, the ids are a whole text, as /v1/embeddings takes them.
void tokenize_for_embedder(const EmbedderCall& call) {
  const Tokenizer& tokenizer = call.embedder.tokenizer();
  RequestBody body(call.request.body);
  const bool with_pieces = body["with_pieces"].boolean_or(false);
  const Request request = tokenize_content(tokenizer, body, tokenizer.suffix());
  ExtraMemory extra(call.embedder.memory(), call.request.body);
  call.responder->send(tokens_response(tokenizer, request, with_pieces, extra));
}

void detokenize(const RouteCall& call) {
  RequestBody body(call.request.body);
  accept_model(body);
  const Field tokens = body["tokens"];
  if (!tokens.is_array()) tokens.expected("an array of token ids");
  std::vector<std::string_view> pieces(tokens.size());
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const auto token = static_cast<Token>(tokens.at(i).integer(0, last_token(call.pipeline)));
    pieces[i] = call.pipeline.tokenizer().piece(token);
    bytes += pieces[i].size();
  }
  ExtraMemory extra(call.memory, call.request.body);
  extra.add(bytes * kBytesPerTextByte, "send fewer tokens");
  std::string text;
  for (const std::string_view piece : pieces) text += piece;
  // llama-server's clients read the first, and vLLM's the second.
  send(call, {{"content", text}, {"prompt", text}}, body.warnings());
}

}  // namespace

std::vector<Route> routes() {
  return {{"POST", "/v1/chat/completions", chat_completions, error_json, stream_shape},
          {"POST", "/v1/completions", completions, error_json, stream_shape},
          {.method = "POST",
           .path = "/tokenize",
           .answer = tokenize,
           .error_shape = error_json,
           .answer_embedder = tokenize_for_embedder},
          {"POST", "/detokenize", detokenize, error_json},
          {"POST", "/apply-template", apply_template, error_json}};
}

}  // namespace reprise::openai
