#include "core/server/models.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <ctime>
#include <nlohmann/json.hpp>

#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

const char* kind_name(ModelKind kind) { return kind == ModelKind::chat ? "chat" : "embedding"; }

/// OpenAI's keys, then Anthropic's: each client passes over the other's.
Json model_json(const Roster::Status& status) {
  static const std::time_t created = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&created, &parts));
  const ModelInfo& model = status.card.info;
  Json listed = standing_json(status);
  listed.update({{"object", "model"},
                 {"created", created},
                 {"owned_by", "reprise"},
                 {"context_length", model.context},
                 {"type", "model"},
                 {"display_name", model.name},
                 {"created_at", date.data()},
                 {"lifecycle", "active"},
                 {"max_input_tokens", model.context},
                 {"pictures", model.takes_pictures},
                 {"source", status.card.source}});
  return listed;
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

/// For a message, such as `use "a"` or `use one of "a", "b"`.
std::string advice_of(const std::vector<Roster::Status>& models, std::optional<ModelKind> kind) {
  std::vector<std::string> names;
  for (const Roster::Status& it : models) {
    if (!kind || it.card.kind == *kind) names.push_back(quote(it.card.info.name));
  }
  if (names.empty()) return "start the server with such a model too";
  return (names.size() == 1 ? "use " : "use one of ") + join(names);
}

ApiError unknown_model(const Roster& roster, std::string_view name, std::optional<ModelKind> kind) {
  return ApiError(
      {404, fmt::format("there is no model {}; {}", quote(name), advice_of(roster.status(), kind)),
       "model", "model_not_found"});
}

}  // namespace

std::size_t choose_model(const Roster& roster, const std::optional<std::string>& name,
                         ModelKind kind) {
  const std::vector<Roster::Status> models = roster.status();
  const auto suits = [kind](const Roster::Status& it) { return it.card.kind == kind; };
  std::optional<std::size_t> index;
  if (models.size() == 1) {
    index = 0;
  } else if (name) {
    index = roster.find(*name);
    if (!index) throw unknown_model(roster, *name, kind);
  } else if (std::ranges::count_if(models, suits) == 1) {
    index = std::ranges::find_if(models, suits) - models.begin();
  } else {
    throw ApiError({400,
                    "this server has several models, so the body must be a JSON object whose "
                    "\"model\" names one; " +
                        advice_of(models, kind),
                    "model"});
  }
  const Roster::Status& model = models[*index];
  // The kind of a model that could not be read is not known, and its failure says more.
  if (suits(model) || model.card.info.context == 0) return *index;
  throw ApiError({400,
                  fmt::format("this route is for {} models, and {} is none; {}", kind_name(kind),
                              quote(model.card.info.name), advice_of(models, kind)),
                  "model", "wrong_model_kind"});
}

std::size_t find_model(const Roster& roster, std::string_view name) {
  const std::optional<std::size_t> index = roster.find(name);
  if (!index) throw unknown_model(roster, name, {});
  return *index;
}

const char* state_name(Roster::State state) {
  constexpr std::array kNames = {"unloaded", "loading", "loaded", "unloading", "failed"};
  return kNames.at(static_cast<std::size_t>(state));
}

Json standing_json(const Roster::Status& model) {
  return {{"id", model.card.info.name},
          {"kind", kind_name(model.card.kind)},
          {"aliases", model.card.aliases},
          {"state", state_name(model.state)}};
}

http::Response list_models(const ReportCall& call) {
  Json data = Json::array();
  for (const Roster::Status& model : call.roster.status()) data.push_back(model_json(model));
  // Codex wants `models`. An entry there would replace its own instructions, so there is none.
  return json_response(dump_json({{"object", "list"},
                                  {"data", data},
                                  {"has_more", false},
                                  {"first_id", data.front().at("id")},
                                  {"last_id", data.back().at("id")},
                                  {"models", Json::array()}}));
}

http::Response show_model(const ReportCall& call) {
  const std::string id = percent_decoded(call.request.path).substr(sizeof "/v1/models");
  return json_response(dump_json(model_json(call.roster.status()[find_model(call.roster, id)])));
}

std::optional<std::string> query_value(const http::Request& request, std::string_view name) {
  const std::string query = '&' + request.query;
  const std::string opening = fmt::format("&{}=", name);
  const std::size_t found = query.find(opening);
  if (found == query.npos) return {};
  const std::size_t start = found + opening.size();
  std::string value = query.substr(start, query.find('&', start) - start);
  std::ranges::replace(value, '+', ' ');
  return percent_decoded(value);
}

}  // namespace reprise
