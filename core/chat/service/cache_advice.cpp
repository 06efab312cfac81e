#include "core/chat/service/cache_advice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

/// The resume points that every turn of a hybrid model keeps.
constexpr std::uint64_t kNewestPoints = 2;

}  // namespace

std::uint64_t least_conversation_bytes(const MemoryNeeds& needs, const MemoryPlan& plan) {
  const std::uint64_t window = std::min<std::uint64_t>(needs.window_room, plan.context);
  return plan.context * needs.token_bytes + window * needs.window_token_bytes +
         kNewestPoints * needs.point_bytes;
}

std::optional<std::string> ways_to_keep(const MemoryNeeds& needs, const MemoryPlan& plan,
                                        std::span<const TierStatus> tiers) {
  const bool has_states = needs.state_bytes == 0 || plan.cache_states >= kNewestPoints;
  if (plan.resident_tokens >= plan.context && has_states) return {};
  const std::uint64_t bytes = least_conversation_bytes(needs, plan);
  std::vector<std::string> ways = {needs.cache ? "raise memory.cache" : "raise memory.limit"};
  for (const TierStatus& tier : tiers) {
    const bool sound = tier.last_failure.empty();
    if (sound && tier.capacity >= bytes) return {};
    ways.push_back(fmt::format(fmt::runtime(sound ? "raise plugin.{}.size" : "repair the {} tier"),
                               tier.name));
  }
  if (tiers.empty()) ways.emplace_back("add a tier to use.tiers");
  return join(ways) + ", or lower model.context";
}

std::optional<std::uint64_t> soft_pool_tokens(const MemoryNeeds& needs, const MemoryPlan& plan,
                                              std::span<const TierStatus> tiers) {
  if (needs.soft_pool_bytes >= plan.pool_tokens() * needs.token_bytes) return {};
  const std::uint64_t least =
      std::max(needs.soft_pool_bytes, least_conversation_bytes(needs, plan));
  if (std::ranges::none_of(tiers, [&](const TierStatus& it) { return it.capacity >= least; }))
    return {};
  return needs.soft_pool_bytes / needs.token_bytes;
}

void log_cache(const MemoryNeeds& needs, const MemoryPlan& plan,
               std::span<const TierStatus> tiers) {
  const std::string windows =
      needs.window == 0 ? "" : fmt::format(" ({} of them in windows)", plan.window_tokens());
  const std::string states = needs.state_bytes == 0
                                 ? ""
                                 : fmt::format(" and {} resume points of {}", plan.cache_states,
                                               format_size(needs.point_bytes));
  const std::optional<std::uint64_t> soft = soft_pool_tokens(needs, plan, tiers);
  const char* const more = soft          ? ", or as many as running requests have grown the pool to"
                           : needs.cache ? ""
                                         : ", with what running requests leave free";
  log::info(fmt::format("cache: resident, up to {} tokens{}{}{}",
                        soft.value_or(plan.resident_tokens), windows, states, more));
  for (const TierStatus& tier : tiers) {
    log::info(fmt::format("cache: tier {} ({}), up to {}", tier.name, tier.place,
                          format_size(tier.capacity)));
    if (tier.capacity < needs.largest_blob) {
      log::warning(fmt::format(
          "the {0} tier is too small for a page or a resume point of {1}; raise plugin.{0}.size",
          tier.name, format_size(needs.largest_blob)));
    }
  }
  if (const std::optional<std::string> ways = ways_to_keep(needs, plan, tiers)) {
    log::warning(
        fmt::format("a conversation of the full {} tokens takes {} and could not be kept anywhere, "
                    "so each of its turns would be read again; {}",
                    plan.context, format_size(least_conversation_bytes(needs, plan)), *ways));
  }
}

}  // namespace reprise
