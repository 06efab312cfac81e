#include "core/chat/roster/tenant.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/chat/embed/load_embedder.hpp"
#include "core/chat/service/model_files.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

/// Some parts of a plan are a small share of its limit, so each round leaves a tenth of the excess.
constexpr int kSizingRounds = 8;

Room limits_of(const MemoryNeeds& needs) {
  Room room{{{"", needs.limit}}};
  for (const Device& device : needs.devices) room.bytes[device.name] = device.limit;
  return room;
}

}  // namespace

Tenant::Tenant(Runtime runtime) : runtime_(std::move(runtime)) {
  card_.info.name = configured_name(runtime_.models.front());
  card_.aliases = runtime_.models.front().aliases;
}

void Tenant::locate() {
  try {
    located_ = locate_served_model(runtime_);
  } catch (const Error& error) {
    unavailable_ = error.what();
    throw;
  }
  card_.source = located_->path.string();
  std::string& name = runtime_.models.front().name;
  // Of a list of sources, any may be the one that is there; but once listed, a name stays.
  if (name.empty() && unavailable_.empty()) card_.info.name = located_->name;
  name = card_.info.name;
}

void Tenant::survey_embedder() {
  runtime_.settings.tiers.clear();  // A store that was sized for it would lose what others keep.
  const EmbedderPlan plan = plan_embedder(runtime_, located_.value());
  embedder_need_ = Room::totals(plan.accounts);
  contexts_ = {plan.model.context};
  survey_ = {};
  for (const Account& it : plan.accounts) {
    if (!it.device.empty()) survey_.needs.devices.push_back({it.device, it.limit});
  }
}

void Tenant::survey() {
  const bool is_embedder = gives_embeddings(runtime_, open_checkpoint(located_.value().path));
  card_.kind = is_embedder ? ModelKind::embedding : ModelKind::chat;
  if (is_embedder) return survey_embedder();
  survey_ = survey_service(runtime_, located_.value());
  card_.info.takes_pictures = survey_.takes_pictures;
}

std::vector<Device> Tenant::devices() const { return survey_.needs.devices; }

std::uint64_t Tenant::blob_bytes() const { return largest_blob(survey_.needs); }

MemoryNeeds Tenant::needs_within(const Room& share) const {
  Tenancy tenancy = tenancy_;
  tenancy.share = share;
  return tenant_needs(survey_.needs, tenancy);
}

/// The least share that holds its own plan. Empty if the room does not.
std::optional<Room> Tenant::need_at(std::uint32_t context) const {
  Room share = tenancy_.share;
  for (int round = 0; round < kSizingRounds; ++round) {
    const MemoryNeeds needs = needs_within(share);
    const MemoryPlan plan = least_plan(needs, context);
    share = Room::totals(plan_accounts(needs, plan));
    if (plan.live_tokens < context || !limits_of(needs).holds(share)) return {};
  }
  return share;
}

std::vector<Room> Tenant::needs() {
  if (embeds()) {
    if (tenancy_.share.holds(embedder_need_)) return {embedder_need_};
    if (runtime_.settings.allow_over_limit) return {tenancy_.share};
    throw Error(fmt::format("it takes {}, and the server leaves its models {}; raise memory.limit",
                            format_size(embedder_need_.host()),
                            format_size(tenancy_.share.host())));
  }
  std::vector<Room> needs;
  contexts_.clear();
  for (auto it = survey_.contexts.rbegin(); it != survey_.contexts.rend(); ++it) {
    if (!contexts_.empty() && *it < shortest_in_company(contexts_.back())) break;
    const std::optional<Room> need = need_at(*it);
    if (!need) continue;
    needs.insert(needs.begin(), *need);
    contexts_.insert(contexts_.begin(), *it);
  }
  if (!needs.empty()) return needs;
  // The planner words the refusal. If it has none, the model may take all the room or pass it.
  const MemoryNeeds alone = needs_within(tenancy_.share);
  contexts_ = {plan_memory(alone).context};
  return {limits_of(alone)};
}

void Tenant::choose_context(std::size_t index) {
  if (embeds()) {
    card_.info.context = contexts_.at(index);
    size_.need = size_.wish = needs().at(index);
    is_sized_ = true;
    return;
  }
  MemoryNeeds alone = needs_within(tenancy_.share);
  alone.context = runtime_.settings.model.context = card_.info.context = contexts_.at(index);
  const MemoryPlan plan = plan_memory(alone);
  size_ = {need_at(plan.context).value_or(limits_of(alone)),
           Room::totals(plan_accounts(alone, plan))};
  stored_bytes_ = plan.stored_bytes;
  is_sized_ = true;
}

void Tenant::prepare() {
  const std::lock_guard lock(ModelHost::main_calls());
  if (!located_) {
    // A download would hold up the loading of every other model.
    const auto is_on_hub = [](const std::string& it) { return parse_hub_id(it).has_value(); };
    if (std::ranges::any_of(runtime_.settings.model.source, is_on_hub)) {
      throw Error(unavailable_ + "; then start the server again");
    }
    locate();
  }
  // Its headers show most of what can have happened to it since.
  open_checkpoint(located_.value().path);
  if (is_sized_) return;
  survey();
  choose_context(needs().size() - 1);
}

std::shared_ptr<LoadedModel> Tenant::load(const Room& share) {
  log::info(fmt::format("loading {}, with a share of {} of memory.limit", card_.info.name,
                        format_size(share.host())));
  Tenancy tenancy = tenancy_;
  tenancy.share = share;
  const std::lock_guard lock(ModelHost::main_calls());
  is_sized_ = false;
  std::unique_ptr<LoadedModel> model;
  if (embeds()) {
    Runtime within = runtime_;
    within.settings.memory_limit = share.host();
    model = load_embedder(within, located_.value(), card_.info.name);
  } else {
    model = load_tenant(runtime_, located_.value(), tenancy);
  }
  is_sized_ = true;
  return {model.release(), [](LoadedModel* ending) {
            // Its own threads may be waiting for the lock.
            ending->stop();
            const std::lock_guard relock(ModelHost::main_calls());
            delete ending;
          }};
}

}  // namespace reprise
