// The backend beside a delegate hides its failures, and computes whatever it declines. So the rules
// watch what really reaches it.
#pragma once

#include <reprise/delegate.h>

#include "core/cli/check/rules.hpp"

namespace reprise::check {

/// The same delegate, under watch. There is one in a process.
PluginHandle<reprise_delegate> watched(const PluginHandle<reprise_delegate>& delegate);

/// The same rules, each broken if a call of the delegate failed, and skipped if there was none.
Rules through_the_delegate(Rules rules);

}  // namespace reprise::check
