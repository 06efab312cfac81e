#include "core/text/grammar/grammars.hpp"

#include <mutex>

#include "core/text/grammar/reply_constraint.hpp"
#include "core/text/grammar/reply_layout.hpp"
#include "core/text/reply/syntax.hpp"

namespace reprise {

struct Grammars::Impl {
  std::shared_ptr<const grammar::TokenIndex> index() {
    const std::lock_guard lock(mutex);
    if (!built) built = std::make_shared<const grammar::TokenIndex>(tokenizer, end_tokens);
    return built;
  }

  std::shared_ptr<const Tokenizer> tokenizer;
  std::vector<Token> end_tokens;
  std::mutex mutex;
  std::shared_ptr<const grammar::TokenIndex> built;
};

Grammars::Grammars(std::shared_ptr<const Tokenizer> tokenizer, std::vector<Token> end_tokens)
    : impl_(new Impl{std::move(tokenizer), std::move(end_tokens)}) {}

Grammars::~Grammars() = default;

ConstrainedReply Grammars::constrain(const ReplyWishes& wishes, const ReplySyntax& syntax) const {
  grammar::ReplyPlan plan = grammar::plan_reply(wishes, syntax);
  ConstrainedReply result{nullptr, std::move(plan.warnings)};
  if (!plan.is_needed()) return result;
  std::optional<grammar::ReasoningBudget> budget;
  if (plan.reasoning_budget) {
    // As literal text, since a control token would show nothing and so close nothing.
    const std::string& closing = syntax.think.after_reasoning;
    budget = {*plan.reasoning_budget, impl_->tokenizer->encode({closing, {{0, closing.size()}}})};
  }
  result.constraint = std::make_shared<grammar::ReplyConstraint>(
      impl_->index(), grammar::lay_out_reply(std::move(plan), syntax), std::move(budget));
  return result;
}

std::uint64_t Grammars::memory_bound(const Tokenizer& tokenizer) {
  return grammar::TokenIndex::memory_bound(tokenizer);
}

}  // namespace reprise
