#include "core/server/openai/embeddings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/chat/embed/embedder.hpp"
#include "core/lib/base/base64.hpp"
#include "core/lib/base/log.hpp"
#include "core/server/common_fields.hpp"
#include "core/server/openai/replies.hpp"
#include "core/server/request_memory.hpp"

namespace reprise::openai {
namespace {

/// The longest spelling of a float with its comma, and the digits of four bytes, rounded up.
constexpr std::size_t kBytesPerFloat = 17;
constexpr std::size_t kBytesPerFloatInBase64 = 6;
/// An item's other members; and as much again for its list of tokens.
constexpr std::size_t kBytesPerEmbedding = 80;

/// What a reply needs of its request.
struct EmbeddingsReply {
  std::string model;
  std::size_t dimensions = 0;
  bool in_base64 = false;
  std::size_t tokens = 0;
  std::vector<std::string> warnings;
  std::shared_ptr<ExtraMemory> room;

  std::size_t item_bytes() const {
    return kBytesPerEmbedding + dimensions * (in_base64 ? kBytesPerFloatInBase64 : kBytesPerFloat);
  }

  /// The vectors are written directly: as JSON values they would be doubles, with twice the digits.
  std::string json(std::span<const float> values) const {
    Json rest = {{"model", model},
                 {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}};
    if (!warnings.empty()) rest["reprise"]["warnings"] = warnings;
    const std::string ending = dump_json(rest).substr(1);
    const std::size_t count = values.size() / dimensions;
    std::string text = R"({"object":"list","data":[)";
    text.reserve(text.size() + count * item_bytes() + ending.size());
    for (std::size_t index = 0; index < count; ++index) {
      text += fmt::format(R"({{"object":"embedding","index":{},"embedding":)", index);
      append_vector(values.subspan(index * dimensions, dimensions), text);
      text += index + 1 < count ? "}," : "}],";
    }
    text += ending;
    return text;
  }

  void append_vector(std::span<const float> vector, std::string& text) const {
    if (in_base64) {
      text += '"' +
              encode_base64({reinterpret_cast<const char*>(vector.data()), vector.size_bytes()}) +
              '"';
      return;
    }
    text += '[';
    for (const float value : vector) {
      const std::string number = fmt::format("{}", value);
      text += number;
      // Typed clients and databases want a float, and would take "0" or "1" for an integer.
      text += number.find_first_of(".e") == number.npos ? ".0," : ",";
    }
    text.back() = ']';
  }
};

/// A client that tokenizes with another vocabulary would get wrong vectors, with no sign of it.
/// Such ids are often all in range, but lack the tokens around this model's texts.
Embedder::Text read_token_ids(const Embedder& embedder, const Field& list) {
  const std::int64_t vocabulary = embedder.model().vocabulary;
  Embedder::Text text(list.size());
  for (std::size_t i = 0; i < text.size(); ++i)
    text[i] = static_cast<Token>(list.at(i).integer(0, INT32_MAX));
  const std::vector<Token>& prefix = embedder.tokenizer().prefix();
  const std::vector<Token>& suffix = embedder.tokenizer().suffix();
  if (text.size() < prefix.size() + suffix.size() ||
      !std::equal(prefix.begin(), prefix.end(), text.begin()) ||
      !std::equal(suffix.rbegin(), suffix.rend(), text.rbegin()) ||
      std::ranges::any_of(text, [&](Token token) { return token >= vocabulary; })) {
    list.refuse(
        fmt::format("is not a text in this model's token ids, which start with {}, end with {} and "
                    "are below {}; send "
                    "strings (in LangChain, with check_embedding_ctx_length=False)",
                    dump_json(prefix), dump_json(suffix), vocabulary));
  }
  return text;
}

Embedder::Text read_text_to_embed(const Embedder& embedder, const Field& item) {
  if (!item.is_string() && !item.is_array()) item.expected("a string or an array of token ids");
  Embedder::Text text =
      item.is_string() ? embedder.tokens_of(item.string()) : read_token_ids(embedder, item);
  if (text.empty()) item.refuse("has no tokens; leave it out");
  if (text.size() <= embedder.model().context) return text;
  throw ApiError({400,
                  fmt::format("{} has {} tokens, over this model's maximum context length of {}; "
                              "split it into shorter texts",
                              item.name(), text.size(), embedder.model().context),
                  item.name(), "context_length_exceeded"});
}

EmbeddingsReply read_reply_options(const Embedder& embedder, RequestBody& body) {
  EmbeddingsReply reply{embedder.model().name, embedder.dimensions()};
  body["user"];
  if (const Field format = body["encoding_format"]) {
    reply.in_base64 = format.is(R"("base64")");
    if (!reply.in_base64 && !format.is(R"("float")")) format.expected(R"("float" or "base64")");
  }
  // Only a model that was trained for it can lose its last values, and no file says that it was.
  const Field dimensions = body["dimensions"];
  if (dimensions && std::cmp_not_equal(dimensions.integer(1, INT32_MAX), reply.dimensions)) {
    dimensions.refuse(fmt::format(
        "must be {}, since this model's embeddings cannot be shortened or lengthened; leave it out",
        reply.dimensions));
  }
  return reply;
}

http::Response embeddings_response(const EmbeddingsReply& reply, const Embeddings& result) {
  if (result.outcome == Embeddings::Outcome::done) return json_response(reply.json(result.values));
  if (result.outcome == Embeddings::Outcome::abandoned)
    return json_response(error_json(shutting_down()), 503);
  log::warning("embeddings failed: " + result.failure);
  return json_response(error_json({500, result.failure}), 500);
}

void answer_embeddings(const EmbedderCall& call) {
  const Embedder& embedder = call.embedder;
  constexpr std::string_view kRemedy = "send fewer texts at once";
  RequestBody body(call.request.body);
  read_model_name(body, embedder.model(), call.names_model);
  EmbeddingsReply reply = read_reply_options(embedder, body);
  const Field input = body["input"];
  if (!input.is_string() && (!input.is_array() || input.size() == 0)) {
    input.expected("a string, or an array of strings, of token ids or of arrays of those");
  }
  const bool is_batch = input.is_array() && (input.at(0).is_string() || input.at(0).is_array());
  const std::size_t count = is_batch ? input.size() : 1;
  reply.room = std::make_shared<ExtraMemory>(embedder.memory(), call.request.body);
  reply.room->add(
      count * (reply.dimensions * sizeof(float) + reply.item_bytes() + kBytesPerEmbedding),
      kRemedy);

  std::vector<Embedder::Text> texts;
  texts.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    throw_if_hung_up(call.hung_up);
    texts.push_back(read_text_to_embed(embedder, is_batch ? input.at(index) : input));
    reply.tokens += texts.back().size();
  }
  reply.room->add(reply.tokens * sizeof(Token), kRemedy);
  reply.warnings = body.warnings();
  embedder.submit(std::move(texts), call.hung_up,
                  [responder = call.responder, reply = std::move(reply)](Embeddings result) {
                    responder->post_slow([responder, reply, result = std::move(result)] {
                      responder->send(embeddings_response(reply, result));
                    });
                  });
}

}  // namespace

Route embeddings_route() {
  return {.method = "POST",
          .path = "/v1/embeddings",
          .error_shape = error_json,
          .answer_embedder = answer_embeddings};
}

}  // namespace reprise::openai
