// We write oneOf as anyOf, which is the same only if no value can meet two of its branches.
#pragma once

#include <deque>
#include <vector>

#include "core/lib/grammar/rules.hpp"

namespace reprise::grammar {

/// True if, within each list, the branches plainly differ: in type, in their constants, or in a
/// required property. False means only that it could not be shown in a short time.
bool are_exclusive(const std::deque<Rule>& rules, const std::vector<std::vector<RuleId>>& lists);

}  // namespace reprise::grammar
