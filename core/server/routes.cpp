#include "core/server/routes.hpp"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <ctime>
#include <nlohmann/json.hpp>

#include "core/lib/base/strings.hpp"
#include "core/server/anthropic/messages.hpp"
#include "core/server/openai/routes.hpp"
#include "core/server/responses/responses.hpp"

namespace reprise {
namespace {

/// OpenAI's keys, then Anthropic's: each client passes over the other's.
Json model_json(const ModelInfo& model) {
  static const std::time_t created = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&created, &parts));
  return {{"id", model.name},
          {"object", "model"},
          {"created", created},
          {"owned_by", "reprise"},
          {"context_length", model.context},
          {"type", "model"},
          {"display_name", model.name},
          {"created_at", date.data()},
          {"lifecycle", "active"},
          {"max_input_tokens", model.context},
          {"pictures", model.takes_pictures}};
}

void list_models(const RouteCall& call) {
  // Codex wants `models`. An entry there would replace its own instructions, so there is none.
  call.responder->send(
      json_response(dump_json({{"object", "list"},
                               {"data", Json::array({model_json(call.pipeline.model())})},
                               {"has_more", false},
                               {"first_id", call.pipeline.model().name},
                               {"last_id", call.pipeline.model().name},
                               {"models", Json::array()}})));
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    unsigned char byte = text[0];
    const bool escape = byte == '%' && text.size() >= 3 &&
                        std::from_chars(&text[1], text.data() + 3, byte, 16).ptr == text.data() + 3;
    decoded += escape ? static_cast<char>(byte) : text[0];
    text.remove_prefix(escape ? 3 : 1);
  }
  return decoded;
}

void show_model(const RouteCall& call) {
  const std::string id = percent_decoded(call.request.path).substr(sizeof "/v1/models");
  if (id != call.pipeline.model().name) {
    throw ApiError(
        {404,
         fmt::format("there is no model {}; use {}", quote(id), quote(call.pipeline.model().name)),
         "model", "model_not_found"});
  }
  call.responder->send(json_response(dump_json(model_json(call.pipeline.model()))));
}

}  // namespace

std::vector<Route> all_routes(const ServerSettings& settings) {
  std::vector<Route> routes = openai::routes();
  routes.push_back(responses::route(settings.max_age));
  for (Route& route : anthropic::routes()) routes.push_back(std::move(route));
  routes.push_back({"GET", "/v1/models", list_models, nullptr});
  routes.push_back({"GET", "/v1/models/{id}", show_model, nullptr});
  return routes;
}

}  // namespace reprise
