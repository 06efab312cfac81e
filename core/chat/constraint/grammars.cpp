#include "core/chat/constraint/grammars.hpp"

#include <fmt/format.h>

#include <mutex>
#include <nlohmann/json.hpp>

#include "core/chat/constraint/reply_constraint.hpp"
#include "core/chat/constraint/reply_layout.hpp"
#include "core/chat/reply/syntax.hpp"
#include "core/lib/base/json.hpp"

namespace reprise {

ReplyParser::Options parsing_for(const OutputOptions& output_options, const ReplySyntax& syntax) {
  ReplyParser::Options options{.syntax = syntax,
                               .withdrawn = output_options.withdrawn,
                               .parallel = !output_options.one_call,
                               .answer_schema = output_options.answer_schema,
                               .strict_answer = output_options.strict_answer,
                               .unquoted_answer = output_options.unquoted_answer,
                               .reply_start = output_options.reply_start};
  for (const OutputOptions::Tool& tool : output_options.tools) {
    if (output_options.calls == OutputOptions::Calls::none) {
      options.withdrawn.push_back(tool.name);
      continue;
    }
    options.tools.push_back(fmt::format(R"({{"function":{{"name":{},"parameters":{}}}}})",
                                        dump_json(tool.name),
                                        tool.parameters.empty() ? "{}" : tool.parameters));
    if (tool.strict) options.strict.push_back(tool.name);
  }
  return options;
}

struct Grammars::Impl {
  std::shared_ptr<const grammar::TokenIndex> index() {
    const std::lock_guard lock(mutex);
    if (!built)
      built = std::make_shared<const grammar::TokenIndex>(tokenizer, end_tokens, markers, exact);
    return built;
  }

  std::shared_ptr<const Tokenizer> tokenizer;
  std::vector<Token> end_tokens;
  std::vector<Token> markers;
  std::vector<ExactToken> exact;
  std::mutex mutex;
  std::shared_ptr<const grammar::TokenIndex> built;
};

Grammars::Grammars(std::shared_ptr<const Tokenizer> tokenizer, std::vector<Token> end_tokens,
                   std::vector<Token> markers, std::vector<ExactToken> exact)
    : impl_(new Impl{std::move(tokenizer), std::move(end_tokens), std::move(markers),
                     std::move(exact)}) {}

Grammars::~Grammars() = default;

ConstrainedReply Grammars::constrain(const OutputOptions& output_options,
                                     const ReplySyntax& syntax) const {
  grammar::ReplyPlan plan = grammar::plan_reply(output_options, syntax);
  ConstrainedReply result{nullptr, std::move(plan.warnings)};
  if (!plan.is_needed()) return result;
  std::optional<grammar::ReasoningBudget> budget;
  if (plan.reasoning_budget) {
    budget = {*plan.reasoning_budget, impl_->tokenizer->encode({syntax.think.after_reasoning})};
  }
  // The one index flags the tokens that are exact in any of the model's templates.
  ReplySyntax indexed = syntax;
  indexed.exact_tokens = impl_->exact;
  std::shared_ptr<const grammar::Automaton> graph =
      grammar::lay_out_reply(std::move(plan), indexed);
  result.another = [index = impl_->index(), graph = std::move(graph), budget = std::move(budget),
                    parsing = parsing_for(output_options, indexed)] {
    return std::make_shared<grammar::ReplyConstraint>(index, graph, budget, parsing);
  };
  result.constraint = result.another();
  return result;
}

std::uint64_t Grammars::memory_bound(const Tokenizer& tokenizer) {
  return grammar::TokenIndex::memory_bound(tokenizer);
}

}  // namespace reprise
