#include "core/chat/roster/survey.hpp"

#include <fmt/format.h>

#include <optional>

#include "core/chat/embed/load_embedder.hpp"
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

class ChatSurvey final : public Survey {
 public:
  explicit ChatSurvey(ServiceSurvey survey) : survey_(std::move(survey)) {}

  std::vector<Device> devices() const override { return survey_.needs.devices; }
  std::uint64_t blob_bytes() const override { return largest_blob(survey_.needs); }

  std::vector<Offer> offers(const Tenancy& tenancy) const override {
    std::vector<Offer> offers;
    for (auto it = survey_.contexts.rbegin(); it != survey_.contexts.rend(); ++it) {
      if (!offers.empty() && *it < shortest_in_company(offers.back().context)) break;
      if (const auto need = need_at(*it, tenancy)) offers.insert(offers.begin(), {*it, *need});
    }
    if (!offers.empty()) return offers;
    // The planner words the refusal. If it has none, the model may take all the room or pass it.
    const MemoryNeeds alone = tenant_needs(survey_.needs, tenancy);
    return {{plan_memory(alone).context, limits_of(alone)}};
  }

  Fit fit(const Offer& offer, const Tenancy& tenancy) const override {
    MemoryNeeds alone = tenant_needs(survey_.needs, tenancy);
    alone.context = offer.context;
    const MemoryPlan plan = plan_memory(alone);
    return {{offer.need, Room::totals(plan_accounts(alone, plan))}, plan.stored_bytes};
  }

  std::unique_ptr<LoadedModel> load(Runtime& runtime, const LocatedModel& located,
                                    const Tenancy& tenancy) const override {
    return load_tenant(runtime, located, tenancy);
  }

 private:
  /// The least share that holds its own plan. Empty if the room does not.
  std::optional<Room> need_at(std::uint32_t context, Tenancy tenancy) const {
    for (int round = 0; round < kSizingRounds; ++round) {
      const MemoryNeeds needs = tenant_needs(survey_.needs, tenancy);
      const MemoryPlan plan = least_plan(needs, context);
      tenancy.share = Room::totals(plan_accounts(needs, plan));
      if (plan.live_tokens < context || !limits_of(needs).holds(tenancy.share)) return {};
    }
    return tenancy.share;
  }

  ServiceSurvey survey_;
};

/// A model of embeddings has one size.
class EmbedderSurvey final : public Survey {
 public:
  EmbedderSurvey(EmbedderPlan plan, bool allow_over_limit)
      : plan_(std::move(plan)), allow_over_limit_(allow_over_limit) {}

  std::vector<Device> devices() const override {
    std::vector<Device> devices;
    for (const Account& it : plan_.accounts) {
      if (!it.device.empty()) devices.push_back({it.device, it.limit, it.shares_host});
    }
    return devices;
  }
  std::uint64_t blob_bytes() const override { return 0; }

  std::vector<Offer> offers(const Tenancy& tenancy) const override {
    const Room need = Room::totals(plan_.accounts);
    if (tenancy.share.holds(need)) return {{plan_.model.context, need}};
    if (allow_over_limit_) return {{plan_.model.context, tenancy.share}};
    throw Error(fmt::format("it takes {}, and the server leaves its models {}; raise memory.limit",
                            format_size(need.host()), format_size(tenancy.share.host())));
  }

  Fit fit(const Offer& offer, const Tenancy& /*tenancy*/) const override {
    return {{offer.need, offer.need}};
  }

  std::unique_ptr<LoadedModel> load(Runtime& runtime, const LocatedModel& located,
                                    const Tenancy& tenancy) const override {
    Runtime within = runtime;
    within.settings.memory_limit = tenancy.share.host();
    return load_embedder(within, located, runtime.models.front().name);
  }

 private:
  EmbedderPlan plan_;
  bool allow_over_limit_;
};

}  // namespace

std::unique_ptr<Survey> survey_model(Runtime& runtime, const LocatedModel& located,
                                     ModelCard& card) {
  if (gives_embeddings(runtime, open_checkpoint(located.path))) {
    card.kind = ModelKind::embedding;
    runtime.settings.tiers.clear();
    return std::make_unique<EmbedderSurvey>(plan_embedder(runtime, located),
                                            runtime.settings.allow_over_limit);
  }
  ServiceSurvey survey = survey_service(runtime, located);
  card.kind = ModelKind::chat;
  card.info.takes_pictures = survey.takes_pictures;
  return std::make_unique<ChatSurvey>(std::move(survey));
}

}  // namespace reprise
