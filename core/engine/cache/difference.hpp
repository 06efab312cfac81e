#pragma once

#include <cstddef>

#include "core/engine/cache/conversation_summary.hpp"
#include "core/engine/cache/report.hpp"

namespace reprise::cache {

/// Why `prompt` parts from `earlier`, a turn of the same conversation, after `common` tokens:
/// "tools_changed" or "history_edited". Places count from 0, and the detail quotes no text.
Miss describe_difference(const ConversationSummary& earlier, const PromptView& prompt,
                         std::size_t common);

}  // namespace reprise::cache
