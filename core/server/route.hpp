// What a protocol adapter gives the router.
#pragma once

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
};

/// A refusal as the JSON text that one protocol's clients understand.
using ErrorShape = std::string (*)(const Refusal&);

struct Route {
  std::string_view method;
  std::string_view path;
  /// Runs on a worker. Until it has begun a response, it may throw Error to refuse.
  void (*answer)(const Call&);
  ErrorShape error_shape;
};

inline http::Response json_response(std::string json, int status = 200) {
  return {status, {{"Content-Type", "application/json"}}, std::move(json)};
}

}  // namespace reprise
