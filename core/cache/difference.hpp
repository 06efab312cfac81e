#pragma once

#include <cstddef>

#include "core/cache/report.hpp"
#include "core/cache/turn.hpp"

namespace reprise {

/// Why `prompt` parts from `earlier`, a turn of the same conversation, after `common` tokens:
/// "tools_changed" or "history_edited". Places count from 0, and the detail quotes no text.
Miss describe_difference(const Turn& earlier, const Prompt& prompt, std::size_t common);

}  // namespace reprise
