#include "core/service/service_memory.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/platform.hpp"
#include "core/base/strings.hpp"
#include "core/cache/trail.hpp"
#include "core/service/plan_log.hpp"
#include "core/service/service.hpp"
#include "core/store/open.hpp"

namespace reprise {
namespace {

constexpr std::uint64_t kLeastHistory = 4 << 20;
constexpr std::uint64_t kLeastForRequests = 16 << 20;
constexpr std::uint64_t kMostForRequests = 1 << 30;

void add_own_consumers(MemoryNeeds& needs, Service& service) {
  service.memory.history_bytes =
      std::clamp<std::uint64_t>(needs.limit / 128, kLeastHistory, Prompter::kDefaultMemory);
  needs.consumers.push_back({"tokenizer", tokenizer_bytes(*service.tokenizer)});
  needs.consumers.push_back({"history records", service.memory.history_bytes});
  needs.consumers.push_back({"stored responses", service.memory.history_bytes});
  needs.consumers.push_back(
      {.name = kRequestsOwner,
       .fixed_bytes = std::clamp(needs.limit / 32, kLeastForRequests, kMostForRequests),
       .owner = kRequestsOwner});
}

/// Offers the tiers in memory a share, and notes in `needs` what they took.
void open_tiers(Runtime& runtime, MemoryNeeds& needs, Service& service) {
  needs.largest_blob = cache::kPageTokens * needs.token_bytes + needs.state_bytes;
  for (const Consumer& consumer : needs.consumers) needs.largest_blob += consumer.point_bytes;
  needs.tier_bytes.reset();
  const MemoryPlan offer = plan_memory(needs);
  service.store = open_store(runtime.plugins, runtime.settings.tiers, *service.policy,
                             {.context_bytes = offer.conversation_bytes,
                              .largest_blob = needs.largest_blob,
                              .memory_bytes = offer.tier_bytes,
                              .queue_bytes = offer.queue_bytes,
                              .write_budget = runtime.settings.cache.write_budget});
  std::uint64_t taken = 0;
  for (const TierStatus& tier : service.store->status()) {
    if (tier.in_memory) taken = capped_sum(taken, tier.capacity);
  }
  needs.tier_bytes = taken;
}

}  // namespace

void plan_service(Runtime& runtime, MemoryNeeds needs, Service& service) {
  ServiceMemory& memory = service.memory;
  if (const auto warning = high_limit_warning(needs.limit, usable_memory())) log::warning(*warning);
  add_own_consumers(needs, service);
  memory.ledger->add_to(needs);
  if (!runtime.settings.tiers.empty()) open_tiers(runtime, needs, service);
  memory.plan = plan_memory(needs);
  memory.ledger->adopt(needs, memory.plan);
  log_memory(needs, memory.plan);
  log_cache(needs, memory.plan,
            service.store ? service.store->status() : std::vector<TierStatus>());
  memory.needs = std::move(needs);
  memory.needs.scratch_bytes = nullptr;
}

}  // namespace reprise
