#include "core/server/routes.hpp"

#include "core/server/anthropic/messages.hpp"
#include "core/server/health.hpp"
#include "core/server/metrics.hpp"
#include "core/server/models.hpp"
#include "core/server/openai/embeddings.hpp"
#include "core/server/openai/replies.hpp"
#include "core/server/openai/routes.hpp"
#include "core/server/responses/responses.hpp"

namespace reprise {

std::vector<Route> all_routes(const ServerSettings& settings) {
  std::vector<Route> routes = openai::routes();
  routes.push_back(openai::embeddings_route());
  routes.push_back(responses::route(settings.max_age));
  for (Route& route : anthropic::routes()) routes.push_back(std::move(route));
  const auto add_report = [&](std::string_view path, auto report, ErrorShape error_shape) {
    routes.push_back({.method = "GET", .path = path, .error_shape = error_shape, .report = report});
  };
  add_report("/v1/models", list_models, nullptr);
  add_report("/v1/models/{id}", show_model, nullptr);
  add_report("/metrics", metrics_response, openai::error_json);
  add_report(kHealthPath, health_response, openai::error_json);
  return routes;
}

}  // namespace reprise
