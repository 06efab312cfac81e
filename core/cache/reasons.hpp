#pragma once

#include <optional>

#include "core/cache/history.hpp"
#include "core/cache/report.hpp"
#include "core/cache/restore.hpp"

namespace reprise::cache {

/// Why no more of `prompt`, whose tokens are `trail`, was restored; empty if all of a known
/// conversation was.
std::optional<Miss> explain(const Context& context, const Prompt& prompt, const Trail& trail,
                            const History::Match& match, const Restored& restored);

}  // namespace reprise::cache
