// What a protocol adapter gives the router.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/server/api_error.hpp"
#include "core/server/http.hpp"
#include "core/service/service.hpp"

namespace reprise {

/// A request that has passed the guards, while the model is ready.
struct Call {
  const Service& service;  ///< Only until the route's function returns.
  const http::Request& request;
  std::shared_ptr<http::Responder> responder;
  /// For later: runs a task with the service, unless the server is stopping.
  std::function<void(const std::function<void(const Service&)>&)> with_service;
};

/// A refusal as the JSON text that one protocol's clients understand.
using ErrorShape = std::string (*)(const Refusal&);

struct Route {
  std::string_view method;
  std::string_view path;  ///< One that ends in "{id}" takes whatever stands in that place.
  /// Runs on a worker. Until it has begun a response, it may throw Error to refuse.
  std::function<void(const Call&)> answer;
  /// Null for a route that several protocols have: the client's is found by `client_header`.
  ErrorShape error_shape;
  /// Unless empty, a header that only this protocol's clients send.
  std::string_view client_header;
};

inline http::Response json_response(std::string json, int status = 200) {
  return {status, {{"Content-Type", "application/json"}}, std::move(json)};
}

}  // namespace reprise
