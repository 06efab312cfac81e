// Gives every miss its reason, from the facts that the cache reports and the outlines of the
// conversation.
//
// A request has a miss whenever it prefills tokens that this server or its tiers knew of. If a
// conversation was both edited and evicted, the reason is the one that cost more tokens. The retry
// of a request that was cancelled during such a prefill has the same reason.
#pragma once

#include "core/engine/cache/explainer.hpp"

namespace reprise::miss {

/// Returns the explainer for CacheOptions. It has no state, and serves raw prompts too. Every other
/// prompt must have a ChatPromptOutline.
const cache::Explainer& explainer();

}  // namespace reprise::miss
