#include "core/memory/plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/strings.hpp"

namespace reprise {
namespace {

/// An automatic context shorter than this would serve nobody.
constexpr std::uint32_t kShortestContext = 512;

/// For the program itself, the tokenizer and the requests in flight.
std::uint64_t margin_of(std::uint64_t limit) {
  return std::clamp<std::uint64_t>(limit / 30, 64 << 20, std::uint64_t{2} << 30);
}

}  // namespace

MemoryPlan plan_memory(const MemoryNeeds& needs) {
  const std::uint64_t grain = needs.token_grain;
  const auto whole_grains = [&](std::uint64_t tokens) {
    return (tokens + grain - 1) / grain * grain;
  };
  const std::uint64_t margin = margin_of(needs.limit);
  const std::uint64_t fixed = needs.weight_bytes + needs.scratch_bytes + margin;
  const auto sum = [&](std::uint64_t tokens) {
    return fmt::format("weights {} + scratch {} + margin {} + {} tokens {} = {}",
                       format_size(needs.weight_bytes), format_size(needs.scratch_bytes),
                       format_size(margin), tokens, format_size(tokens * needs.token_bytes),
                       format_size(fixed + tokens * needs.token_bytes));
  };

  const std::uint64_t room = needs.limit - std::min(needs.limit, fixed);
  const std::uint64_t fitting =
      room / std::max<std::uint64_t>(needs.token_bytes, 1) / grain * grain;
  const std::uint64_t least =
      whole_grains(needs.context.value_or(std::min(needs.trained_context, kShortestContext)));
  if (fitting < least) {
    const std::string shorter =
        fitting > 0 ? fmt::format("set model.context to {} or less, ", fitting) : "";
    throw Error(
        fmt::format("the model does not fit: {}, over memory.limit of {}; {}raise the "
                    "limit, or use smaller weights (model.weights)",
                    sum(least), format_size(needs.limit), shorter));
  }

  MemoryPlan plan;
  plan.context = needs.context.value_or(std::min<std::uint64_t>(needs.trained_context, fitting));
  plan.pool_tokens = std::min(fitting, 2 * whole_grains(plan.context) * needs.slots);
  plan.summary =
      fmt::format("{}, within memory.limit of {}", sum(plan.pool_tokens), format_size(needs.limit));
  return plan;
}

}  // namespace reprise
