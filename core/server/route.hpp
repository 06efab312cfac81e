// What a protocol adapter gives the router.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/chat/pipeline/pipeline.hpp"
#include "core/chat/roster/roster.hpp"
#include "core/server/api_error.hpp"
#include "core/server/early_stream.hpp"
#include "core/server/http/http.hpp"

namespace reprise {

class BlockTrace;

/// A request that has passed the guards, and whose model is loaded. The references last only until
/// the route's function returns, but for those to the model's parts.
struct RouteCall {
  const ChatPipeline& pipeline;  ///< An adapter needs no more of the model than this.
  Engine& engine;                ///< Submit to it through generation.hpp.
  const ServiceMemory& memory;   ///< Charge to it through request_memory.hpp.
  const http::Request& request;
  std::shared_ptr<http::Responder> responder;  ///< While a copy lives, the model stays loaded.
  Partition partition;                         ///< Its owner's, without a salt.
  CancelFlag hung_up;  ///< Set if the client leaves before the reply has started.
  std::shared_ptr<EarlyStream> early_stream;  ///< Null on a route that has no streams.
  /// For later, from a slow task: runs work that can be left undone. It is, if the server is
  /// stopping or much of such work is under way.
  std::function<void(const std::function<void(Engine&)>&)> if_possible;
  /// For later, from any thread: runs brief work that the reply needs. Returns false, and runs
  /// nothing, if the server is stopping.
  std::function<bool(const std::function<void(Engine&)>&)> with_engine;
  bool names_model = false;  ///< Its `model` is the model's name or one of its aliases.
  double load_seconds = 0;   ///< How long it waited for the model to be loaded.
  std::shared_ptr<BlockTrace> trace = nullptr;  ///< Null unless server.trace is set.
};

class Embedder;

/// What RouteCall is, for a model of embeddings.
struct EmbedderCall {
  const Embedder& embedder;
  const http::Request& request;
  std::shared_ptr<http::Responder> responder;  ///< While a copy lives, the model stays loaded.
  CancelFlag hung_up;
  bool names_model = false;
};

/// A GET that has passed the guards. It loads no model.
struct ReportCall {
  Roster& roster;
  const http::Request& request;
  const std::string& owner;
};

/// A refusal as the JSON text that one protocol's clients understand.
using ErrorShape = std::string (*)(const Refusal&);

struct Route {
  std::string_view method;
  std::string_view path;  ///< One that ends in "{id}" takes whatever stands in that place.
  /// For a POST to a chat model. It runs as a slow task, with room to work on its body. Until it
  /// has begun a reply, it may throw Error to refuse.
  std::function<void(const RouteCall&)> answer;
  /// Null for a route that several protocols have: the client's is found by `client_header`.
  ErrorShape error_shape;
  /// Null for a route that has no streams.
  StreamShape (*stream_shape)(const ModelInfo&) = nullptr;
  /// Unless empty, a header that only this protocol's clients send.
  std::string_view client_header;
  /// For a GET. It runs on a worker, and must not wait. It may throw Error to refuse.
  http::Response (*report)(const ReportCall&) = nullptr;
  /// As `answer`, for a model of embeddings. A route may have both.
  void (*answer_embedder)(const EmbedderCall&) = nullptr;
};

inline http::Response json_response(std::string json, int status = 200) {
  return {status, {{"Content-Type", "application/json"}}, std::move(json)};
}

}  // namespace reprise
