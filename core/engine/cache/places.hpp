#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/engine/cache/prompt_view.hpp"
#include "core/engine/store/policy.hpp"

namespace reprise::cache {

/// A prefix shorter than this is read again, rather than waited for or given a resume point.
inline constexpr std::uint32_t kFewTokens = 32;

/// Where the system prompt and the tools end; 0 if there are none, or the prompt is raw.
std::uint32_t system_end(const PromptView& prompt);

/// The positions before the end of the prompt's input at which the policy wants a resume point, in
/// order. `branches` are those where its conversation has left known tokens.
std::vector<std::uint32_t> optional_points(const PromptView& prompt,
                                           std::span<const std::uint32_t> branches,
                                           const Policy& policy);

}  // namespace reprise::cache
