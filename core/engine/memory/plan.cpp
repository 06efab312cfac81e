#include "core/engine/memory/plan.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <vector>
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;
/// A conversation's newest two, its system prompt's, and those of its recent messages.
constexpr std::uint64_t kRecentPoints = 12;
constexpr std::uint64_t kTokensPerOlderPoint = 2048;
/// Two or three places in each of the few conversations that take turns in a slot.
constexpr std::uint64_t kKeptWindows = 8;
constexpr std::uint64_t kMostPagesAhead = 512;

class Planner {
 public:
  explicit Planner(const MemoryNeeds& needs) : needs_(needs), point_(needs.whole_point_bytes()) {}

  MemoryPlan plan() const {
    const std::uint32_t shortest = shortest_context();
    if (!fits(least(shortest))) {
      if (needs_.allow_over_limit) return plan_over_limit();
      refuse(least(shortest));
    }

    const std::uint64_t states = first_states(least(shortest));
    MemoryPlan plan = least(chosen_context(states), states);
    share_the_rest(plan);
    // What is offered must pass the check above, though a shorter context may take more scratch.
    if (!needs_.tier_bytes) plan.tier_bytes = std::min(plan.tier_bytes, spare(least(shortest)));
    return finished(plan);
  }

  MemoryPlan smallest(std::uint32_t context) const { return least(context, point_ > 0 ? 2 : 0); }

 private:
  MemoryPlan finished(MemoryPlan plan) const {
    plan.resident_tokens = needs_.cache ? plan.cache_tokens : plan.pool_tokens();
    return plan;
  }

  /// The given sizes, and one request: as long as would fit the limit without those sizes.
  MemoryPlan plan_over_limit() const {
    MemoryNeeds bare = needs_;
    bare.live.reset();
    bare.cache = bare.tier_bytes = 0;
    MemoryNeeds unlimited = needs_;
    Planner beyond(unlimited);
    beyond.ignores_limit_ = true;
    if (!needs_.context) {
      unlimited.trained_context = std::max(shortest_context(), Planner(bare).chosen_context(0));
    }
    const MemoryPlan shortest = smallest(shortest_context());
    if (!beyond.fits(shortest)) beyond.refuse(shortest);
    return finished(smallest(beyond.chosen_context(point_ > 0 ? 2 : 0)));
  }

  std::uint32_t shortest_context() const {
    return needs_.context.value_or(std::min(needs_.trained_context, kShortestContext));
  }

  std::uint32_t chosen_context(std::uint64_t states) const {
    return longest_context(shortest_context(), needs_.context.value_or(needs_.trained_context),
                           states);
  }

  std::uint64_t whole_grains(std::uint64_t tokens) const {
    return (tokens + needs_.token_grain - 1) / needs_.token_grain * needs_.token_grain;
  }

  std::uint64_t tokens_in(std::uint64_t bytes) const {
    // If every layer has a window, tokens are free, and only the windows bound what is kept.
    if (needs_.token_bytes == 0 && bytes > 0)
      return needs_.slots * whole_grains(needs_.context.value_or(needs_.trained_context));
    return bytes / std::max<std::uint64_t>(needs_.token_bytes, 1) / needs_.token_grain *
           needs_.token_grain;
  }

  /// In tokens. A sequence that writes to a page which it shares takes a copy of that grain.
  std::uint64_t one_window(std::uint32_t context) const {
    return std::min(needs_.window_room, whole_grains(context) + needs_.token_grain);
  }

  /// The tokens of window pages that a full conversation would like to keep.
  std::uint64_t kept_windows(std::uint32_t context) const {
    return std::min(kKeptWindows * needs_.window_room, whole_grains(context));
  }

  std::uint64_t points(std::uint32_t context) const {
    return point_ > 0 ? kRecentPoints + context / kTokensPerOlderPoint : 0;
  }

  /// In the host's memory.
  std::uint64_t spare(const MemoryPlan& plan) const {
    return plan_accounts(needs_, plan)[0].spare();
  }

  std::optional<Account> overrun(const MemoryPlan& plan) const {
    for (const Account& account : plan_accounts(needs_, plan)) {
      if (account.is_over() && !(ignores_limit_ && account.device.empty())) return account;
    }
    return {};
  }

  bool fits(const MemoryPlan& plan) const {
    return !overrun(plan) && plan.live_tokens >= plan.context;
  }

  /// As many more tokens of a pool, up to `wanted`, as every account has room for.
  std::uint64_t more_tokens(const MemoryPlan& plan, std::uint64_t MemoryPlan::*pool,
                            std::uint64_t wanted) const {
    MemoryPlan larger = plan;
    ++(larger.*pool);
    const std::vector<Account> now = plan_accounts(needs_, plan);
    const std::vector<Account> then = plan_accounts(needs_, larger);
    for (std::size_t i = 0; i < now.size(); ++i) {
      const std::uint64_t each = then[i].total() - now[i].total();
      if (each > 0) wanted = std::min(wanted, now[i].spare() / each);
    }
    return wanted / needs_.token_grain * needs_.token_grain;
  }

  /// The sizes that were given, one request, and `states` if memory.cache is "auto".
  MemoryPlan least(std::uint32_t context, std::uint64_t states = 0) const {
    MemoryPlan plan{context};
    const std::uint64_t bytes =
        whole_grains(context) * needs_.token_bytes + points(context) * point_;
    plan.conversation_bytes = bytes + kept_windows(context) * needs_.window_token_bytes;
    plan.stored_bytes = bytes + whole_grains(context) * needs_.window_token_bytes;
    plan.live_window_tokens = needs_.slots * one_window(context) + whole_grains(needs_.step_tokens);
    plan.scratch_bytes = needs_.scratch_bytes(context);
    plan.margin = std::clamp(needs_.limit / 30, 64 * kMiB, 2048 * kMiB);
    if (needs_.largest_blob > 0) {
      plan.queue_bytes = write_queue_bytes(needs_.limit, needs_.largest_blob);
      const std::uint64_t share = std::min(needs_.limit / 128 / needs_.slots, 64 * kMiB);
      plan.read_ahead_bytes =
          std::clamp(share, 2 * needs_.page_bytes, kMostPagesAhead * needs_.page_bytes);
    }
    plan.summary_bytes = needs_.summary_bytes;
    plan.tier_bytes = needs_.tier_bytes.value_or(0);
    plan.live_tokens = needs_.live ? tokens_in(*needs_.live) : whole_grains(context);
    plan.cache_states = states;
    if (needs_.cache) divide_cache(*needs_.cache, plan);
    return plan;
  }

  /// As a full conversation divides; but tokens are of no use without the states to resume from.
  void divide_cache(std::uint64_t bytes, MemoryPlan& plan) const {
    const double conversations =
        static_cast<double>(bytes) / static_cast<double>(plan.conversation_bytes);
    if (needs_.window > 0) {
      const auto windows = static_cast<std::uint64_t>(
          conversations * static_cast<double>(kept_windows(plan.context)));
      const std::uint64_t half = bytes / 2 / needs_.window_token_bytes;
      const std::uint64_t tokens = std::max(windows, std::min(kept_windows(plan.context), half));
      plan.cache_window_tokens = tokens - tokens % needs_.token_grain;
      bytes -= std::min(bytes, plan.cache_window_tokens * needs_.window_token_bytes);
    }
    if (needs_.point_bytes > 0) {
      const auto in_proportion =
          static_cast<std::uint64_t>(conversations * static_cast<double>(points(plan.context)));
      const std::uint64_t most = bytes / needs_.point_bytes;
      plan.cache_states =
          std::min(most, std::max(in_proportion, std::min(kRecentPoints, (most + 1) / 2)));
    } else {
      plan.cache_states = bytes > 0 ? points(plan.context) : 0;
    }
    plan.cache_tokens = tokens_in(bytes - plan.cache_states * needs_.point_bytes);
  }

  /// The states that come before a longer context: up to a quarter of what is free, or two.
  std::uint64_t first_states(const MemoryPlan& smallest) const {
    if (needs_.cache || point_ == 0) return 0;
    const std::uint64_t most = spare(smallest) / point_;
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
    const auto soft = [&](std::uint64_t bytes_each, std::uint64_t taken) {
      const std::uint64_t most = needs_.soft_pool_bytes / std::max<std::uint64_t>(bytes_each, 1);
      return needs_.cache ? 0 : most - std::min(most, taken);
    };
    const std::uint64_t tokens =
        more_live + std::min(full_slots, soft(needs_.token_bytes, plan.live_tokens + more_live));
    const std::uint64_t states =
        needs_.cache ? 0 : needs_.slots * points(plan.context) - plan.cache_states;
    const std::uint64_t tiers = needs_.tier_bytes ? 0 : needs_.slots * plan.conversation_bytes;
    const std::uint64_t windows =
        std::min(needs_.slots * kept_windows(plan.context), soft(needs_.window_token_bytes, 0));
    MemoryPlan wished = plan;
    wished.cache_window_tokens += windows;
    wished.cache_tokens += tokens;
    wished.cache_states += states;
    wished.tier_bytes += tiers;
    const std::uint64_t wanted =
        plan_accounts(needs_, wished)[0].total() - plan_accounts(needs_, plan)[0].total();
    const double fraction =
        wanted <= spare(plan) ? 1 : static_cast<double>(spare(plan)) / static_cast<double>(wanted);
    const auto share = [&](std::uint64_t wish) {
      return static_cast<std::uint64_t>(fraction * static_cast<double>(wish));
    };

    plan.cache_states += share(states);
    plan.tier_bytes += std::min(share(tiers), spare(plan));
    plan.cache_window_tokens += more_tokens(plan, &MemoryPlan::cache_window_tokens, share(windows));
    const std::uint64_t granted = more_tokens(plan, &MemoryPlan::cache_tokens, tokens);
    plan.live_tokens += std::min(granted, more_live);
    plan.cache_tokens += granted - std::min(granted, more_live);
  }

  [[noreturn]] void refuse(const MemoryPlan& plan) const {
    std::vector<std::string> ways;
    if (const std::uint32_t shorter = longest_context(0, plan.context, 0); shorter > 1) {
      ways.push_back(fmt::format("set model.context to {} or less", shorter));
    }
    const std::optional<Account> over = overrun(plan);
    if (!over) {
      ways.emplace_back("raise memory.live, or hold keys and values in fewer bits (use.kv)");
      throw Error(fmt::format(
          "memory.live of {} does not hold one request of {} tokens, which takes {}; {}",
          format_size(needs_.live.value_or(0)), plan.context,
          format_size(whole_grains(plan.context) * needs_.token_bytes), join(ways)));
    }
    throw Error(fmt::format("the model does not fit with {} tokens of context: {}; {}",
                            plan.context, over->describe(),
                            join(ways_out(std::move(ways), plan, *over))));
  }

  std::vector<std::string> ways_out(std::vector<std::string> ways, const MemoryPlan& plan,
                                    const Account& over) const {
    const bool is_host = over.device.empty();
    const bool was_given = needs_.live || needs_.cache.value_or(0) > 0 || plan.tier_bytes > 0;
    if (needs_.live) ways.emplace_back("lower memory.live");
    if (needs_.cache.value_or(0) > 0) ways.emplace_back("lower memory.cache");
    if (is_host && plan.tier_bytes > 0) ways.emplace_back("lower the size of the tiers in memory");
    if (needs_.slots > 1) ways.emplace_back("lower server.slots");
    ways.emplace_back("hold keys and values in fewer bits (use.kv)");
    ways.emplace_back("use smaller weights (model.weights)");
    if (is_host && (was_given || needs_.context)) ways.emplace_back("set memory.allow_over_limit");
    ways.emplace_back(is_host ? "or raise the limit" : "or choose another device (use.backend)");
    return ways;
  }

  const MemoryNeeds& needs_;
  std::uint64_t point_;
  bool ignores_limit_ = false;  ///< The host's; a device's always holds.
};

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

MemoryPlan plan_memory(const MemoryNeeds& needs) { return Planner(needs).plan(); }

MemoryPlan least_plan(const MemoryNeeds& needs, std::uint32_t context) {
  return Planner(needs).smallest(context);
}

std::uint64_t write_queue_bytes(std::uint64_t limit, std::uint64_t largest_blob) {
  // A turn's two resume points should not have to wait for each other.
  return std::max(std::min(limit / 32, 256 * kMiB), 2 * largest_blob);
}

std::uint64_t MemoryNeeds::whole_point_bytes() const {
  std::uint64_t bytes = point_bytes;
  for (const Consumer& consumer : consumers) bytes = capped_sum(bytes, consumer.point_bytes);
  return bytes;
}

std::vector<Term> plan_terms(const MemoryNeeds& needs, const MemoryPlan& plan) {
  std::vector<Term> terms = {{"weights", needs.weight_bytes, needs.device},
                             {"scratch", plan.scratch_bytes, needs.device},
                             {"running states", needs.slots * needs.state_bytes, needs.device}};
  if (needs.window > 0) {
    terms.push_back(
        {"running windows", plan.live_window_tokens * needs.window_token_bytes, needs.device});
    terms.push_back({"windows of memory.cache", plan.cache_window_tokens * needs.window_token_bytes,
                     needs.device});
  }
  for (const Consumer& it : needs.consumers) {
    std::uint64_t bytes = capped_sum(it.fixed_bytes, capped_product(needs.slots, it.slot_bytes));
    bytes = capped_sum(bytes, capped_product(plan.pool_tokens(), it.token_bytes));
    bytes = capped_sum(bytes, capped_product(plan.context, it.context_bytes));
    add_with_points(needs, {it.name, bytes, it.device, it.payer},
                    capped_product(plan.cache_states, it.point_bytes), terms);
  }
  terms.push_back({"margin", plan.margin});
  if (plan.queue_bytes > 0) {
    const std::uint64_t queue = plan.queue_bytes + kRecordSlack;
    terms.push_back({"write queue", queue - std::min(queue, needs.shared_queue_bytes)});
    terms.push_back(
        {"reads from tiers", needs.slots * (plan.read_ahead_bytes + needs.point_bytes)});
  }
  terms.push_back({"turn records", plan.summary_bytes});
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
  auto accounts = sort_into_accounts(plan_terms(needs, plan), needs.limit, needs.devices);
  for (Account& account : accounts) account.is_share = needs.is_share;
  return accounts;
}

}  // namespace reprise
