#include "core/chat/service/plan_log.hpp"

#include <fmt/format.h>

#include "core/chat/service/room.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

std::string describe_growth(const MemoryNeeds& needs, const MemoryPlan& plan) {
  const auto on_device = [&](const MemoryPlan& it) {
    return format_size(Room::totals(plan_accounts(needs, it)).at(needs.device));
  };
  MemoryPlan empty = plan;
  empty.live_tokens = empty.cache_tokens = empty.live_window_tokens = empty.cache_window_tokens = 0;
  return fmt::format("device {} holds {} with its pool empty, and {} at most", needs.device,
                     on_device(empty), on_device(plan));
}

}  // namespace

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
  if (!needs.device.empty()) log::info("memory: " + describe_growth(needs, plan));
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

}  // namespace reprise
