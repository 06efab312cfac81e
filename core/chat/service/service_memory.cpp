#include "core/chat/service/service_memory.hpp"

#include <fmt/core.h>
#include <reprise/tier.h>

#include <algorithm>
#include <cstring>
#include <reprise/error.hpp>

#include "core/chat/transcript/prompt_builder.hpp"
#include "core/engine/cache/page_chain.hpp"
#include "core/engine/model/plan_log.hpp"
#include "core/engine/scheduler/engine.hpp"
#include "core/engine/store/open.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

/// So that RequestMemory lets in a prompt of the full context, at six bytes a token.
constexpr std::uint64_t kRequestBytesPerToken = 288;
/// A reply's text as the writer, the parser and the protocol each keep it, and its tokens' places.
constexpr std::uint64_t kReplyBytesPerToken = 64;
constexpr std::uint64_t kLeastHistory = 4 << 20;
constexpr std::uint64_t kLeastForRequests = 8 << 20;
constexpr std::uint64_t kMostForRequests = 1 << 30;

void add_own_consumers(MemoryNeeds& needs, ServiceMemory& memory) {
  memory.history_bytes =
      std::clamp<std::uint64_t>(needs.limit / 128, kLeastHistory, PromptBuilder::kDefaultMemory);
  needs.summary_bytes = memory.history_bytes;
  needs.consumers.push_back({"history records", memory.history_bytes});
  needs.consumers.push_back({"stored responses", memory.history_bytes});
  needs.consumers.push_back({.name = "replies", .token_bytes = kReplyBytesPerToken});
  needs.consumers.push_back(
      {.name = kRequestsPayer,
       .fixed_bytes = std::clamp(needs.limit / 32, kLeastForRequests, kMostForRequests),
       .context_bytes = kRequestBytesPerToken,
       .payer = kRequestsPayer});
}

void check_limit(const MemoryNeeds& needs) {
  const std::uint64_t usable = usable_memory();
  if (needs.limit > usable && !needs.allow_over_limit) {
    throw Error(
        fmt::format("memory.limit of {} is over the {} that this machine or cgroup has; lower it, "
                    "or set memory.allow_over_limit",
                    format_size(needs.limit), format_size(usable)));
  }
  if (const auto warning = high_limit_warning(needs.limit, usable)) log::warning(*warning);
}

/// The sizes that the tiers would have. Opening the store would trim what they hold to those.
std::vector<TierStatus> survey_tiers(Runtime& runtime, const StoreOptions& options) {
  reprise_tier_needs needs{sizeof needs, options.context_bytes, options.largest_blob,
                           options.memory_bytes, 1};
  std::vector<TierStatus> tiers;
  for (const std::string& name : runtime.settings.tiers) {
    const auto tier = runtime.plugins.get<reprise_tier>(name, REPRISE_TIER_INTERFACE);
    reprise_blobs* blobs = nullptr;
    try {
      sdk::checked(tier.table->open, tier.table, tier.host, &needs, &blobs);
    } catch (const sdk::Failure& failure) {
      throw Error(fmt::format("cannot open the {} tier: {}", name, failure.what()));
    }
    auto it = sdk::sized<reprise_tier_traits>();
    tier.table->traits(blobs, &it);
    tier.table->close(blobs);
    tiers.push_back({name,
                     {it.place, strnlen(it.place, sizeof it.place)},
                     it.durable != 0,
                     it.in_memory != 0,
                     it.capacity});
    if (it.in_memory != 0) needs.memory_bytes -= std::min(needs.memory_bytes, it.capacity);
  }
  return tiers;
}

/// Offers the tiers in memory a share, and notes in `needs` what they took.
std::unique_ptr<Store> open_tiers(Runtime& runtime, MemoryNeeds& needs, const Policy* policy,
                                  ServiceMemory& memory) {
  needs.page_bytes = cache::kPageTokens * (needs.token_bytes + needs.window_token_bytes);
  needs.largest_blob = needs.page_bytes + needs.state_bytes;
  for (const Consumer& consumer : needs.consumers) needs.largest_blob += consumer.point_bytes;
  needs.tier_bytes.reset();
  const MemoryPlan offer = plan_memory(needs);
  const StoreOptions options{.context_bytes = offer.stored_bytes,
                             .largest_blob = needs.largest_blob,
                             .memory_bytes = offer.tier_bytes,
                             .queue_bytes = offer.queue_bytes,
                             .write_budget = runtime.settings.cache.write_budget,
                             .max_age = runtime.settings.cache.max_age};
  std::unique_ptr<Store> store;
  if (policy != nullptr)
    store = open_store(runtime.plugins, runtime.settings.tiers, *policy, options);
  memory.tiers = store ? store->status() : survey_tiers(runtime, options);
  std::uint64_t taken = 0;
  for (const TierStatus& tier : memory.tiers) {
    if (tier.in_memory) taken = capped_sum(taken, tier.capacity);
  }
  needs.tier_bytes = taken;
  return store;
}

}  // namespace

std::unique_ptr<Store> plan_service_memory(Runtime& runtime, MemoryNeeds needs,
                                           const Policy* policy, ServiceMemory& memory) {
  check_limit(needs);
  add_own_consumers(needs, memory);
  memory.ledger->add_to(needs);
  std::unique_ptr<Store> store;
  if (!runtime.settings.tiers.empty()) store = open_tiers(runtime, needs, policy, memory);
  memory.plan = plan_memory(needs);
  memory.ledger->adopt(needs, memory.plan);
  log_memory(needs, memory.plan);
  log_cache(needs, memory.plan, memory.tiers);
  memory.needs = std::move(needs);
  memory.needs.scratch_bytes = nullptr;
  return store;
}

std::shared_ptr<void> lend_pool(const Capacity& capacity, Engine& engine,
                                const std::shared_ptr<Ledger>& ledger) {
  if (capacity.loans == nullptr || capacity.token_bytes == 0) return nullptr;
  const auto tokens = [capacity](std::uint64_t bytes) {
    return capacity.in_grains((bytes + capacity.token_bytes - 1) / capacity.token_bytes);
  };
  const auto lend = [tokens, loans = capacity.loans](std::uint64_t bytes) {
    return loans->lend(tokens(bytes));
  };
  const auto want = [tokens, loans = capacity.loans, &engine](std::uint64_t bytes) {
    loans->want(tokens(bytes));
    if (bytes > 0) engine.wake();
  };
  ledger->set_credit(Credit{
      kRequestsPayer, capacity.in_grains(capacity.context) * capacity.token_bytes, lend, want});
  return {ledger.get(), [ledger](void* /*ledger*/) { ledger->set_credit({}); }};
}

}  // namespace reprise
