#include "core/chat/service/service_memory.hpp"

#include <fmt/format.h>
#include <reprise/tier.h>

#include <algorithm>
#include <cstring>
#include <reprise/error.hpp>

#include "core/chat/service/cache_advice.hpp"
#include "core/chat/service/plan_log.hpp"
#include "core/chat/transcript/prompt_builder.hpp"
#include "core/engine/cache/page_chain.hpp"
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

void add_own_consumers(MemoryNeeds& needs, bool stores_responses) {
  needs.summary_bytes = history_share(needs.limit);
  needs.consumers.push_back({"history records", needs.summary_bytes});
  if (stores_responses) needs.consumers.push_back({"stored responses", needs.summary_bytes});
  needs.consumers.push_back({.name = "replies", .token_bytes = kReplyBytesPerToken});
  needs.consumers.push_back(
      {.name = kRequestsPayer,
       .fixed_bytes = std::clamp(needs.limit / 32, kLeastForRequests, kMostForRequests),
       .context_bytes = kRequestBytesPerToken,
       .payer = kRequestsPayer});
}

std::uint64_t page_bytes(const MemoryNeeds& needs) {
  return cache::kPageTokens * (needs.token_bytes + needs.window_token_bytes);
}

/// With tiers, finished conversations need no more than a quarter of a device. Windows, which have
/// a pool of their own, get half of that.
void plan_for_tiers(MemoryNeeds& needs) {
  needs.page_bytes = page_bytes(needs);
  needs.largest_blob = largest_blob(needs);
  const auto device = std::ranges::find(needs.devices, needs.device, &Device::name);
  if (device == needs.devices.end() || needs.cache) return;
  const std::uint64_t room =
      std::min(device->limit, device->shares_host ? needs.limit : UINT64_MAX);
  needs.soft_pool_bytes = room / (needs.window > 0 ? 8 : 4);
}

/// Offers the tiers in memory a share, and notes in `needs` what they took.
std::unique_ptr<Store> open_tiers(Runtime& runtime, MemoryNeeds& needs, const sdk::Rules* policy,
                                  ServiceMemory& memory) {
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
  needs.tier_bytes = bytes_in_memory(memory.tiers);
  return store;
}

void adopt_plan(MemoryNeeds needs, ServiceMemory& memory) {
  memory.history_bytes = needs.summary_bytes;
  memory.plan = plan_memory(needs);
  memory.ledger->adopt(needs, memory.plan);
  log_memory(needs, memory.plan);
  log_cache(needs, memory.plan, memory.tiers);
  memory.needs = std::move(needs);
  memory.needs.scratch_bytes = nullptr;
}

}  // namespace

MemoryNeeds service_needs(MemoryNeeds needs, const Settings& settings) {
  add_own_consumers(needs, true);
  if (!settings.tiers.empty()) plan_for_tiers(needs);
  return needs;
}

std::unique_ptr<Store> plan_service_memory(Runtime& runtime, MemoryNeeds needs,
                                           const sdk::Rules* policy, ServiceMemory& memory) {
  check_limit(runtime.settings);
  needs = service_needs(std::move(needs), runtime.settings);
  memory.response_bytes = needs.summary_bytes;
  std::unique_ptr<Store> store;
  if (!runtime.settings.tiers.empty()) store = open_tiers(runtime, needs, policy, memory);
  adopt_plan(std::move(needs), memory);
  return store;
}

void limit_to(const Room& share, MemoryNeeds& needs) {
  needs.limit = share.host();
  needs.is_share = true;
  for (Device& device : needs.devices) device.limit = std::min(device.limit, share.at(device.name));
}

MemoryNeeds tenant_needs(MemoryNeeds needs, const Tenancy& tenancy) {
  limit_to(tenancy.share, needs);
  add_own_consumers(needs, false);
  needs.shared_queue_bytes = tenancy.queue_bytes;
  if (tenancy.queue_bytes > 0) plan_for_tiers(needs);
  return needs;
}

void plan_tenant_memory(MemoryNeeds needs, const Tenancy& tenancy, ServiceMemory& memory) {
  memory.response_bytes = tenancy.response_bytes;
  if (tenancy.store) memory.tiers = tenancy.store->status();
  adopt_plan(tenant_needs(std::move(needs), tenancy), memory);
}

void check_limit(const Settings& settings) {
  const std::uint64_t usable = usable_memory();
  const std::uint64_t limit = settings.memory_limit;
  if (limit > usable && !settings.allow_over_limit) {
    throw Error(
        fmt::format("memory.limit of {} is over the {} that this machine or cgroup has; lower it, "
                    "or set memory.allow_over_limit",
                    format_size(limit), format_size(usable)));
  }
  if (limit <= usable / 10 * 7 + 10) return;
  log::warning(fmt::format(
      "memory.limit of {} is {:.0f}% of the {} that this process may use, so the system may swap "
      "or end it; lower it to 70%",
      format_size(limit), 100 * static_cast<double>(limit) / static_cast<double>(usable),
      format_size(usable)));
}

std::uint64_t history_share(std::uint64_t limit) {
  return std::clamp<std::uint64_t>(limit / 128, kLeastHistory, PromptBuilder::kDefaultMemory);
}

std::uint64_t largest_blob(const MemoryNeeds& needs) {
  std::uint64_t bytes = page_bytes(needs) + needs.state_bytes;
  for (const Consumer& consumer : needs.consumers) bytes += consumer.point_bytes;
  return bytes;
}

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

std::uint64_t bytes_in_memory(std::span<const TierStatus> tiers) {
  std::uint64_t taken = 0;
  for (const TierStatus& tier : tiers) {
    if (tier.in_memory) taken = capped_sum(taken, tier.capacity);
  }
  return taken;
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
