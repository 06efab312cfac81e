#pragma once

#include <cstddef>
#include <optional>
#include "core/engine/cache/conversations.hpp"
#include "core/engine/cache/report.hpp"
#include "core/engine/cache/restore.hpp"

namespace reprise::cache {

/// Why `prompt` parts from `earlier`, a turn of the same conversation, after `common` tokens:
/// "tools_changed" or "history_edited". Places count from 0, and the detail quotes no text.
Miss describe_difference(const ConversationSummary& earlier, const PromptView& prompt,
                         std::size_t common);

/// A reply's last token and those that close it are read by the next turn, for the first time. So
/// are at most this many.
inline constexpr std::uint32_t kClosingTokens = 8;

/// Whether the reason is that stored state was lost, and not that the prompt is new or changed.
bool is_loss(const Miss& miss);

/// Why no more of `prompt`, whose tokens are `chain`, was restored; empty if all of a known
/// conversation was.
std::optional<Miss> explain(const Context& context, const PromptView& prompt,
                            const PageChain& chain, const ConversationIndex::Match& match,
                            const Restored& restored);

}  // namespace reprise::cache
