#include "core/chat/service/step_choice.hpp"

#include <algorithm>
#include <map>

#include "core/engine/model/backend_runner.hpp"
#include "core/lib/base/error.hpp"

namespace reprise {
namespace {

/// Returns 0 if the model does not fit.
std::uint32_t context_within(const MemoryNeeds& needs) {
  try {
    return plan_memory(needs).context;
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

std::uint32_t choose_step(std::uint32_t wanted,
                          const std::function<MemoryNeeds(std::uint32_t step)>& needs_with) {
  if (wanted / 2 < kDefaultStepTokens) return wanted;
  std::map<std::uint32_t, std::uint32_t, std::greater<>> contexts;
  std::uint32_t longest = 0;
  for (std::uint32_t step = wanted; step >= kDefaultStepTokens; step /= 2) {
    const MemoryNeeds needs = needs_with(step);
    const std::uint32_t context = contexts[step] = context_within(needs);
    if (context == needs.context.value_or(needs.trained_context)) return step;
    longest = std::max(longest, context);
  }
  if (longest == 0) return contexts.rbegin()->first;
  const auto is_enough = [&](const auto& it) { return it.second >= longest - longest / 8; };
  return std::ranges::find_if(contexts, is_enough)->first;
}

}  // namespace reprise
