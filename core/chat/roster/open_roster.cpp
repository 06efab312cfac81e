#include "core/chat/roster/open_roster.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "core/chat/embed/load_embedder.hpp"
#include "core/chat/roster/tenant.hpp"
#include "core/chat/service/model_files.hpp"
#include "core/engine/store/open.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

constexpr const char* kBodiesName = "request bodies";
constexpr std::uint64_t kLeastForBodies = 8 << 20;
constexpr std::uint64_t kMostForBodies = 256 << 20;
/// The part of memory.limit that the tiers in memory get together, where their size is "auto".
constexpr std::uint64_t kTierShareDivisor = 8;

/// Takes the models through the start. A step that fails for one leaves it out of the later steps.
class RosterOpener {
 public:
  explicit RosterOpener(Runtime& runtime)
      : runtime_(runtime), limit_(runtime.settings.memory_limit) {
    check_limit(runtime.settings);
    for (const ModelConfig& model : runtime.models) {
      places_.push_back({std::make_unique<Tenant>(runtime.only(model))});
    }
    for_each_sound([](Tenant& tenant) { tenant.locate(); });
    survey();
    set_commons_aside();
    choose_contexts_of_all();
  }

  void open_stores() {
    for (auto& [key, group] : groups_) {
      // Conversations go back and forth between two models most of the time.
      std::vector<std::uint64_t> stored = {0};
      for (const Tenant* tenant : group.tenants) stored.push_back(tenant->stored_bytes());
      std::ranges::sort(stored, std::greater());
      group.options.context_bytes = stored[0] + stored[1];
      const auto owner = std::make_shared<OwnedStore>();
      owner->policy = open_policy(runtime_.plugins, key.second);
      owner->store = open_store(runtime_.plugins, key.first, *owner->policy, group.options);
      commons_.stores.push_back(group.store = {owner, owner->store.get()});
    }
    give_tenancies();
    runtime_.plugins.warn_of_unused_options();
  }

  /// Throws Error if no model can be served.
  void announce() const {
    std::vector<std::string> errors;
    for (const Place& it : places_) {
      if (it.error.empty()) continue;
      errors.push_back(places_.size() == 1 ? it.error
                                           : it.tenant->card().info.name + ": " + it.error);
    }
    if (errors.size() == places_.size()) throw Error(join(errors, ". Nor "));
    log::info(fmt::format("memory: the server keeps {}; the models share the rest",
                          commons_.accounts.front().describe()));
    for (const Place& it : places_) {
      if (it.error.empty()) announce(*it.tenant);
    }
  }

  std::unique_ptr<Roster> finish() {
    std::vector<Roster::Member> members;
    members.reserve(places_.size());
    for (Place& it : places_) members.push_back({std::move(it.tenant), it.error});
    const ServerSettings& server = runtime_.settings.server;
    return std::make_unique<Roster>(std::move(members),
                                    Roster::Options{std::move(commons_), server.idle_unload,
                                                    std::size_t{server.slots} + server.queue});
  }

 private:
  struct Place {
    std::unique_ptr<Tenant> tenant;
    std::string error = {};
  };

  struct OwnedStore {
    std::unique_ptr<sdk::Rules> policy;
    std::unique_ptr<Store> store;
  };

  /// Models with the same tiers and policy share a store.
  using StoreKey = std::pair<std::vector<std::string>, std::string>;
  struct Group {
    std::vector<Tenant*> tenants;
    StoreOptions options;
    std::shared_ptr<Store> store;
  };

  static StoreKey store_key(Tenant& tenant) {
    return {tenant.runtime().settings.tiers, tenant.runtime().settings.policy};
  }

  template <class Step>
  void for_each_sound(Step step) {
    for (Place& place : places_) {
      if (!place.error.empty()) continue;
      try {
        step(*place.tenant);
      } catch (const std::exception& error) {
        place.error = with_origins(error.what(), place.tenant->runtime().effective);
      }
    }
  }

  /// Each load will log the same again.
  void survey() {
    const log::Capture quiet;
    for_each_sound([this](Tenant& tenant) {
      // The registry gathers which plugins any model uses.
      tenant.runtime().plugins = runtime_.plugins;
      tenant.survey();
      runtime_.plugins = tenant.runtime().plugins;
    });
  }

  void set_commons_aside() {
    std::vector<Device> devices;
    for (const Place& place : places_) {
      Tenant& tenant = *place.tenant;
      if (!store_key(tenant).first.empty()) groups_[store_key(tenant)].tenants.push_back(&tenant);
      for (const Device& device : tenant.devices()) {
        if (std::ranges::count(devices, device.name, &Device::name) == 0) devices.push_back(device);
      }
    }
    const std::uint64_t bodies = std::clamp(limit_ / 64, kLeastForBodies, kMostForBodies);
    commons_.bodies = std::make_shared<Ledger>(bodies);
    Term queues{"write queue"};
    Term in_memory{"tiers in memory"};
    for (auto& [key, group] : groups_) {
      StoreOptions& options = group.options;
      for (const Tenant* it : group.tenants)
        options.largest_blob = std::max(options.largest_blob, it->blob_bytes());
      options.memory_bytes = limit_ / kTierShareDivisor / groups_.size();
      options.queue_bytes = write_queue_bytes(limit_, options.largest_blob);
      options.write_budget = runtime_.settings.cache.write_budget / groups_.size();
      options.max_age = runtime_.settings.cache.max_age;
      queues.bytes += options.queue_bytes + kRecordSlack;
      in_memory.bytes =
          capped_sum(in_memory.bytes,
                     bytes_in_memory(survey_tiers(group.tenants.front()->runtime(), options)));
    }
    commons_.accounts = sort_into_accounts(
        {{kBodiesName, bodies}, {"stored responses", history_share(limit_)}, queues, in_memory},
        limit_, devices);
    for (const Account& account : commons_.accounts) room_.bytes[account.device] = account.spare();
    give_tenancies();
  }

  void give_tenancies() {
    for (const Place& place : places_) {
      Tenancy tenancy{.share = room_, .response_bytes = history_share(limit_)};
      if (const auto group = groups_.find(store_key(*place.tenant)); group != groups_.end()) {
        tenancy.store = group->second.store;
        tenancy.queue_bytes = group->second.options.queue_bytes + kRecordSlack;
      }
      place.tenant->set_tenancy(std::move(tenancy));
    }
  }

  void choose_contexts_of_all() {
    std::vector<std::vector<Room>> needs;
    for_each_sound([&](Tenant& tenant) { needs.push_back(tenant.needs()); });
    const std::vector<std::size_t> chosen = choose_contexts(needs, room_);
    auto next = chosen.begin();
    for_each_sound([&](Tenant& tenant) { tenant.choose_context(*next++); });
  }

  void announce(Tenant& tenant) const {
    const ModelInfo model = tenant.card().info;
    std::vector<std::string> needs;
    for (const auto& [account, bytes] : tenant.size().need.bytes) {
      const auto whole = std::ranges::find(commons_.accounts, account, &Account::device);
      if (whole != commons_.accounts.end() && whole->shares_host) continue;
      needs.push_back(format_size(bytes) + (account.empty() ? "" : " on device " + account));
    }
    log::info(fmt::format("model {}: {} tokens of context, in at least {}", model.name,
                          model.context, join(needs, " and ")));
    if (model.context < tenant.context_alone()) {
      log::warning(fmt::format(
          "{} has {} tokens of context and not {}, so that other models fit beside it; set "
          "`context` in its table to choose",
          model.name, model.context, tenant.context_alone()));
    }
    if (tenant.runtime().settings.tiers.empty() && tenant.stored_bytes() > 0) {
      log::warning(fmt::format(
          "{} has no tier, so its conversations are lost when it is unloaded; add one to use.tiers",
          model.name));
    }
  }

  Runtime& runtime_;
  const std::uint64_t limit_;
  std::vector<Place> places_;
  std::map<StoreKey, Group> groups_;
  Commons commons_;
  Room room_;
};

std::unique_ptr<Roster> open_only_model(Runtime& runtime) {
  // A backend that cannot run is quicker to refuse than a model is to download.
  if (const std::string& name = runtime.settings.backend; name != "auto") {
    runtime.plugins.candidate<reprise_backend>(name, REPRISE_BACKEND_INTERFACE);
  }
  const LocatedModel located = locate_served_model(runtime);
  const ModelConfig& config = runtime.models.front();
  ModelCard card{.aliases = config.aliases, .source = located.path.string()};
  if (!gives_embeddings(runtime, open_checkpoint(located.path))) {
    return roster_of_one(load_service(runtime, &located), std::move(card));
  }
  check_limit(runtime.settings);
  card.kind = ModelKind::embedding;
  auto embedder = load_embedder(runtime, located, config.name.empty() ? located.name : config.name);
  runtime.plugins.warn_of_unused_options();
  return roster_of_one(std::move(embedder), std::move(card));
}

}  // namespace

std::unique_ptr<Roster> open_roster(Runtime& runtime) {
  if (!models_come_and_go(runtime)) return open_only_model(runtime);
  RosterOpener opener(runtime);
  opener.announce();
  opener.open_stores();
  std::unique_ptr<Roster> roster = opener.finish();
  if (roster->size() == 1) roster->load_now(0);
  return roster;
}

std::vector<Roster::Status> plan_roster(Runtime& runtime) {
  return RosterOpener(runtime).finish()->status();
}

}  // namespace reprise
