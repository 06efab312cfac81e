// Says where a request differs from an earlier turn, in terms of its messages and tools.
#pragma once

#include <cstddef>

#include "core/engine/cache/conversations.hpp"

namespace reprise::miss {

/// Returns why `prompt` parts from `earlier`, a turn of the same conversation, after `common`
/// tokens. The reason is `tools_changed` or `history_edited`. Messages, tools, bytes and tokens
/// count from 0, and the detail quotes no text.
Miss describe_difference(const cache::ConversationSummary& earlier, const cache::PromptView& prompt,
                         std::size_t common);

}  // namespace reprise::miss
