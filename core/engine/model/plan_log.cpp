#include "core/engine/model/plan_log.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

/// The resume points that every turn of a hybrid model keeps.
constexpr std::uint64_t kNewestPoints = 2;

}  // namespace

std::optional<std::string> high_limit_warning(std::uint64_t limit, std::uint64_t usable) {
  if (limit <= usable / 10 * 7 + 10) return {};
  return fmt::format(
      "memory.limit of {} is {:.0f}% of the {} that this process may use, so the system may swap "
      "or end it; lower it to 70%",
      format_size(limit), 100 * static_cast<double>(limit) / static_cast<double>(usable),
      format_size(usable));
}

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

std::string describe_context(const MemoryNeeds& needs, const MemoryPlan& plan) {
  const std::string window = needs.window == 0
                                 ? ""
                                 : fmt::format(", and {} more for each of the last {}",
                                               format_size(needs.window_token_bytes), needs.window);
  return fmt::format(
      "{} tokens a request, at {} a token{}; the pool holds {} of that full length, for {} slots",
      plan.context, format_size(needs.token_bytes), window, plan.full_conversations(), needs.slots);
}

void log_memory(const MemoryNeeds& needs, const MemoryPlan& plan) {
  for (const Account& account : plan_accounts(needs, plan)) {
    if (account.is_over()) {
      log::warning("memory: " + account.describe() + ", as memory.allow_over_limit allows");
    } else {
      log::info("memory: " + account.describe());
    }
  }
  log::info("context: " + describe_context(needs, plan));
  if (plan.context > needs.trained_context) {
    log::warning(
        fmt::format("model.context is over the {} tokens that the model was trained on, so its "
                    "answers may get worse beyond them; lower it unless you need the length",
                    needs.trained_context));
  } else if (!needs.context && plan.context < needs.trained_context) {
    log::warning(fmt::format(
        "the model's {} tokens of context do not fit; raise {} for more than {}",
        needs.trained_context, needs.live ? "memory.live" : "memory.limit", plan.context));
  }
}

void log_cache(const MemoryNeeds& needs, const MemoryPlan& plan,
               std::span<const TierStatus> tiers) {
  const std::string windows =
      needs.window == 0 ? "" : fmt::format(" ({} of them in windows)", plan.window_tokens());
  const std::string states = needs.state_bytes == 0
                                 ? ""
                                 : fmt::format(" and {} resume points of {}", plan.cache_states,
                                               format_size(needs.point_bytes));
  log::info(fmt::format("cache: resident, up to {} tokens{}{}{}", plan.resident_tokens, windows,
                        states, needs.cache ? "" : ", with what running requests leave free"));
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
