#include "core/memory/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/error.hpp"
#include "core/base/strings.hpp"

namespace reprise {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;
/// An automatic context shorter than this would serve nobody.
constexpr std::uint32_t kShortestContext = 512;
/// A conversation's newest two, its system prompt's, and those of its recent messages.
constexpr std::uint64_t kRecentPoints = 12;
constexpr std::uint64_t kTokensPerOlderPoint = 2048;

std::vector<std::pair<const char*, std::uint64_t>> terms(const MemoryNeeds& needs,
                                                         const MemoryPlan& plan) {
  return {{"weights", needs.weight_bytes},
          {"scratch", plan.scratch_bytes},
          {"running states", needs.slots * needs.state_bytes},
          {"margin", plan.margin},
          {"write queue", plan.queue_bytes},
          {"tiers in memory", plan.tier_bytes},
          {"memory.live", plan.live_tokens * needs.token_bytes},
          {"memory.cache",
           plan.cache_tokens * needs.token_bytes + plan.cache_states * needs.point_bytes}};
}

class Planner {
 public:
  explicit Planner(const MemoryNeeds& needs) : needs_(needs) {}

  MemoryPlan plan() const {
    const std::uint32_t shortest =
        needs_.context.value_or(std::min(needs_.trained_context, kShortestContext));
    if (!fits(least(shortest))) refuse(least(shortest));

    const std::uint64_t states = first_states(least(shortest));
    const std::uint32_t longest = needs_.context.value_or(needs_.trained_context);
    MemoryPlan plan = least(longest_context(shortest, longest, states), states);
    share_the_rest(plan);
    // What is offered must pass the check above, though a shorter context may take more scratch.
    if (!needs_.tier_bytes) plan.tier_bytes = std::min(plan.tier_bytes, spare(least(shortest)));
    plan.resident_tokens = needs_.cache ? plan.cache_tokens : plan.pool_tokens();
    return plan;
  }

 private:
  std::uint64_t whole_grains(std::uint64_t tokens) const {
    return (tokens + needs_.token_grain - 1) / needs_.token_grain * needs_.token_grain;
  }

  std::uint64_t tokens_in(std::uint64_t bytes) const {
    return bytes / std::max<std::uint64_t>(needs_.token_bytes, 1) / needs_.token_grain *
           needs_.token_grain;
  }

  std::uint64_t points(std::uint32_t context) const {
    return needs_.point_bytes > 0 ? kRecentPoints + context / kTokensPerOlderPoint : 0;
  }

  std::uint64_t spare(const MemoryPlan& plan) const {
    return needs_.limit - total_bytes(needs_, plan);
  }

  bool fits(const MemoryPlan& plan) const {
    return total_bytes(needs_, plan) <= needs_.limit && plan.live_tokens >= plan.context;
  }

  /// The sizes that were given, one request, and `states` if memory.cache is "auto".
  MemoryPlan least(std::uint32_t context, std::uint64_t states = 0) const {
    MemoryPlan plan{context};
    plan.conversation_bytes =
        whole_grains(context) * needs_.token_bytes + points(context) * needs_.point_bytes;
    plan.scratch_bytes = needs_.scratch_bytes(context);
    plan.margin = std::clamp(needs_.limit / 30, 64 * kMiB, 2048 * kMiB);
    if (needs_.largest_blob > 0) {
      // A turn's two resume points should not have to wait for each other.
      plan.queue_bytes = std::max(std::min(needs_.limit / 32, 256 * kMiB), 2 * needs_.largest_blob);
    }
    plan.tier_bytes = needs_.tier_bytes.value_or(0);
    plan.live_tokens = needs_.live ? tokens_in(*needs_.live) : whole_grains(context);
    plan.cache_states = states;
    if (needs_.cache) divide_cache(*needs_.cache, plan);
    return plan;
  }

  /// As a full conversation divides; but tokens are of no use without the states to resume from.
  void divide_cache(std::uint64_t bytes, MemoryPlan& plan) const {
    if (needs_.point_bytes > 0) {
      const double conversations =
          static_cast<double>(bytes) / static_cast<double>(plan.conversation_bytes);
      const auto in_proportion =
          static_cast<std::uint64_t>(conversations * static_cast<double>(points(plan.context)));
      const std::uint64_t most = bytes / needs_.point_bytes;
      plan.cache_states =
          std::min(most, std::max(in_proportion, std::min(kRecentPoints, (most + 1) / 2)));
    }
    plan.cache_tokens = tokens_in(bytes - plan.cache_states * needs_.point_bytes);
  }

  /// The states that come before a longer context: up to a quarter of what is free, or two.
  std::uint64_t first_states(const MemoryPlan& smallest) const {
    if (needs_.cache || needs_.point_bytes == 0) return 0;
    const std::uint64_t most = spare(smallest) / needs_.point_bytes;
    return std::min(most, std::clamp<std::uint64_t>(most / 4, 2, kRecentPoints));
  }

  /// `low` fits, or is 0.
  std::uint32_t longest_context(std::uint32_t low, std::uint32_t high, std::uint64_t states) const {
    if (fits(least(high, states))) return high;
    while (high - low > 1) {
      const std::uint32_t middle = low + (high - low) / 2;
      (fits(least(middle, states)) ? low : high) = middle;
    }
    return low;
  }

  /// Each automatic part would like a full conversation a slot; all get the same fraction of that.
  void share_the_rest(MemoryPlan& plan) const {
    const std::uint64_t full_slots = needs_.slots * whole_grains(plan.context);
    const std::uint64_t more_live = needs_.live ? 0 : full_slots - plan.live_tokens;
    const std::uint64_t tokens = more_live + (needs_.cache ? 0 : full_slots);
    const std::uint64_t states =
        needs_.cache ? 0 : needs_.slots * points(plan.context) - plan.cache_states;
    const std::uint64_t tiers = needs_.tier_bytes ? 0 : needs_.slots * plan.conversation_bytes;
    const std::uint64_t wanted = tokens * needs_.token_bytes + states * needs_.point_bytes + tiers;
    const double fraction =
        wanted <= spare(plan) ? 1 : static_cast<double>(spare(plan)) / static_cast<double>(wanted);
    const auto share = [&](std::uint64_t wish) {
      return static_cast<std::uint64_t>(fraction * static_cast<double>(wish));
    };

    plan.cache_states += share(states);
    plan.tier_bytes += std::min(share(tiers), spare(plan));
    const std::uint64_t granted = std::min(tokens, tokens_in(spare(plan)));
    plan.live_tokens += std::min(granted, more_live);
    plan.cache_tokens += granted - std::min(granted, more_live);
  }

  [[noreturn]] void refuse(const MemoryPlan& plan) const {
    std::vector<std::string> ways;
    if (const std::uint32_t shorter = longest_context(0, plan.context, 0); shorter > 1) {
      ways.push_back(fmt::format("set model.context to {} or less", shorter));
    }
    if (total_bytes(needs_, plan) <= needs_.limit) {
      ways.emplace_back("raise memory.live, or hold keys and values in fewer bits (use.kv)");
      throw Error(fmt::format(
          "memory.live of {} does not hold one request of {} tokens, which takes {}; {}",
          format_size(needs_.live.value_or(0)), plan.context,
          format_size(whole_grains(plan.context) * needs_.token_bytes), join(ways)));
    }
    if (needs_.live) ways.emplace_back("lower memory.live");
    if (needs_.cache.value_or(0) > 0) ways.emplace_back("lower memory.cache");
    if (plan.tier_bytes > 0) ways.emplace_back("lower the size of the tiers in memory");
    if (needs_.point_bytes > 0 && needs_.slots > 1) ways.emplace_back("lower server.slots");
    ways.emplace_back("raise the limit, or use smaller weights (model.weights)");
    throw Error(fmt::format(
        "the model does not fit with {} tokens of context: {}, over memory.limit of {}; {}",
        plan.context, describe_sum(needs_, plan), format_size(needs_.limit), join(ways)));
  }

  const MemoryNeeds& needs_;
};

}  // namespace

MemoryPlan plan_memory(const MemoryNeeds& needs) { return Planner(needs).plan(); }

std::uint64_t total_bytes(const MemoryNeeds& needs, const MemoryPlan& plan) {
  std::uint64_t total = 0;
  // Sizes that users give may be large enough for their sum to wrap around.
  for (const auto& [name, bytes] : terms(needs, plan)) total += std::min(bytes, UINT64_MAX - total);
  return total;
}

std::string describe_sum(const MemoryNeeds& needs, const MemoryPlan& plan) {
  std::vector<std::string> parts;
  for (const auto& [name, bytes] : terms(needs, plan)) {
    if (bytes > 0) parts.push_back(fmt::format("{} {}", name, format_size(bytes)));
  }
  return fmt::format("{} = {}", join(parts, " + "), format_size(total_bytes(needs, plan)));
}

}  // namespace reprise
