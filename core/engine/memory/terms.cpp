// What a plan comes to, term by term.
#include <algorithm>

#include "core/engine/memory/plan.hpp"

namespace reprise {
namespace {

/// A card's driver keeps buffers of its own there.
constexpr std::uint64_t kLeastDeviceMargin = 64 << 20;
constexpr std::uint64_t kMostDeviceMargin = 1 << 30;
/// The store takes so many bytes of records even when its queue is full.
constexpr std::uint64_t kRecordsPastQueue = 4 << 20;

bool is_apart(const MemoryNeeds& needs, const std::string& device) {
  return std::ranges::count(needs.devices, device, &Device::name) > 0;
}

/// Resume points stay in the host's memory, so on a device they are a term of their own.
void add_with_points(const MemoryNeeds& needs, Term term, std::uint64_t point_bytes,
                     std::vector<Term>& terms) {
  if (is_apart(needs, term.device)) {
    terms.push_back({"resume points of " + term.name, point_bytes});
  } else {
    term.bytes = capped_sum(term.bytes, point_bytes);
  }
  terms.push_back(std::move(term));
}

}  // namespace

std::uint64_t MemoryNeeds::whole_point_bytes() const {
  std::uint64_t bytes = point_bytes;
  for (const Consumer& consumer : consumers) bytes = capped_sum(bytes, consumer.point_bytes);
  return bytes;
}

std::vector<Term> plan_terms(const MemoryNeeds& needs, const MemoryPlan& plan) {
  std::vector<Term> terms = {{"weights", needs.weight_bytes, needs.device},
                             {"scratch", plan.scratch_bytes, needs.device},
                             {"running states", needs.slots * needs.state_bytes, needs.device}};
  for (const Consumer& it : needs.consumers) {
    std::uint64_t bytes = capped_sum(it.fixed_bytes, capped_product(needs.slots, it.slot_bytes));
    bytes = capped_sum(bytes, capped_product(plan.pool_tokens(), it.token_bytes));
    bytes = capped_sum(bytes, capped_product(plan.context, it.context_bytes));
    add_with_points(needs, {it.name, bytes, it.device, it.owner},
                    capped_product(plan.cache_states, it.point_bytes), terms);
  }
  terms.push_back({"margin", plan.margin});
  for (const Device& device : needs.devices) {
    if (device.shares_host) continue;
    terms.push_back({"margin", std::clamp(device.limit / 32, kLeastDeviceMargin, kMostDeviceMargin),
                     device.name});
  }
  if (plan.queue_bytes > 0) {
    terms.push_back({"write queue", plan.queue_bytes + kRecordsPastQueue});
    terms.push_back(
        {"reads from tiers", needs.slots * (plan.read_ahead_bytes + needs.point_bytes)});
  }
  terms.push_back({"turn records", plan.turn_record_bytes});
  terms.push_back({"tiers in memory", plan.tier_bytes});
  const auto pool = [&](const char* name, std::uint64_t tokens) {
    const std::uint64_t bytes = tokens * needs.token_bytes;
    return Term{.name = name, .bytes = bytes, .device = needs.device, .pool = bytes};
  };
  terms.push_back(pool("memory.live", plan.live_tokens));
  add_with_points(needs, pool("memory.cache", plan.cache_tokens),
                  plan.cache_states * needs.point_bytes, terms);
  return terms;
}

std::vector<Account> plan_accounts(const MemoryNeeds& needs, const MemoryPlan& plan) {
  return sort_into_accounts(plan_terms(needs, plan), needs.limit, needs.devices);
}

}  // namespace reprise
