#include "core/cli/served_models.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <thread>

#include "core/cli/replay_meter.hpp"
#include "core/lib/base/log.hpp"

namespace reprise {
namespace {

ServedModel read_served_model(const Json& entry) {
  using replaying::member;
  using replaying::text_in;
  ServedModel model{.id = text_in(entry, "id"),
                    .kind = text_in(entry, "kind"),
                    .source = text_in(entry, "source"),
                    .state = text_in(entry, "state"),
                    .pictures = member(entry, "pictures") == true};
  for (const Json& alias : member(entry, "aliases")) {
    if (alias.is_string()) model.aliases.push_back(alias.get<std::string>());
  }
  const Json context = replaying::count_in(entry, "context_length");
  if (!context.is_null()) model.context = context.get<std::uint32_t>();
  return model;
}

/// Other servers give no kind, but such models' names mostly say it.
bool makes_embeddings(const ServedModel& model) {
  return model.kind.empty() ? fnmatch("*embed*", model.id.c_str(), FNM_CASEFOLD) == 0
                            : model.kind != "chat";
}

/// As the server does: of the aliases that fit, the one with the most letters wins.
const ServedModel* find_served_model(const std::vector<ServedModel>& models,
                                     const std::string& name) {
  const ServedModel* best = nullptr;
  std::ptrdiff_t most_letters = -1;
  for (const ServedModel& model : models) {
    if (model.id == name) return &model;
    for (const std::string& alias : model.aliases) {
      if (alias == name) return &model;
      const std::ptrdiff_t letters = std::ssize(alias) - std::ranges::count(alias, '*');
      if (letters <= most_letters || fnmatch(alias.c_str(), name.c_str(), 0) != 0) continue;
      best = &model;
      most_letters = letters;
    }
  }
  return best;
}

}  // namespace

std::vector<ServedModel> read_served_models(std::string_view body) {
  std::vector<ServedModel> models;
  const Json answer = replaying::json_or_null(body);
  for (const Json& entry : replaying::member(answer, "data")) {
    if (!replaying::text_in(entry, "id").empty()) models.push_back(read_served_model(entry));
  }
  return models;
}

std::vector<ServedModel> fetch_served_models(replaying::Client& client, bool waits) {
  replaying::Response response = client.send("/v1/models", "");
  const auto is_starting = [&response] {
    return response.status == 503 && response.body.find("model_loading") != std::string::npos;
  };
  if (is_starting()) {
    if (!waits) throw Error("the server is still loading a model; try again later");
    log::info("waiting for the server to load its model");
  }
  while (is_starting()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
    response = client.send("/v1/models", "");
  }
  if (response.status == 401) throw Error("the server wants its key; give it with --api-key");
  replaying::require_success(response, "/v1/models", "; check --url");
  std::vector<ServedModel> models = read_served_models(response.body);
  if (models.empty()) throw Error("the server lists no model; check --url");
  return models;
}

const ServedModel& choose_chat_model(const std::vector<ServedModel>& models,
                                     const std::string& name) {
  std::vector<std::string> ids;
  const ServedModel* first = nullptr;
  for (const ServedModel& model : models) {
    if (makes_embeddings(model)) continue;
    ids.push_back(model.id);
    if (first == nullptr || (first->state == "failed" && model.state != "failed")) first = &model;
  }
  const ServedModel* chosen = name.empty() ? first : find_served_model(models, name);
  // Whoever names a model knows better than a guess from its name.
  if (chosen != nullptr && (chosen->kind.empty() || !makes_embeddings(*chosen))) return *chosen;
  if (ids.empty()) throw Error("the server has only embedding models; serve one that can chat");
  throw Error(fmt::format("{}; use {}",
                          chosen != nullptr ? quote(name) + " is an embedding model"
                                            : "the server has no model " + quote(name),
                          join(ids)));
}

}  // namespace reprise
