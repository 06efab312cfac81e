// Spells a plan in a model's syntax, as an automaton over the flagged bytes of reply/bytes.hpp.
#pragma once

#include <memory>

#include "core/chat/constraint/reply_plan.hpp"
#include "core/lib/grammar/automaton.hpp"

namespace reprise::grammar {

/// The replies that a plan allows, with calls spelled as the template spells them, but for white
/// space.
std::unique_ptr<const Automaton> lay_out_reply(ReplyPlan plan, const ReplySyntax& syntax);

}  // namespace reprise::grammar
