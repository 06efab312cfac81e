// What a request's output options come to: which calls and answers are allowed, with which schemas.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/chat/constraint/grammars.hpp"
#include "core/lib/grammar/schema.hpp"

namespace reprise::grammar {

inline constexpr std::size_t kMaxConstrainedTools = 4096;
inline constexpr std::size_t kMaxToolNameBytes = 256;

struct ReplyPlan {
  enum class Calls {
    unwatched,  ///< Any call is fine, so calls are just text.
    barred,
    optional,
    required
  };
  struct Tool {
    std::string name;
    const Schema* arguments = nullptr;  ///< Null leaves the call to the parser, past its name.
  };

  Calls calls = Calls::unwatched;
  std::vector<Tool> tools;          ///< That may be called.
  std::vector<std::string> barred;  ///< Names that the model has seen, and may not call.
  bool strict = false;              ///< No call may reach the client unchecked.
  bool one_call = false;
  const Schema* answer = nullptr;  ///< Null for free text.
  bool unquoted_answer = false;
  bool words_start_answer = false;  ///< Where a call may come too.
  std::optional<std::uint32_t> reasoning_budget;
  std::vector<std::unique_ptr<const Schema>> schemas;
  std::vector<std::string> warnings;

  bool is_needed() const {
    return calls != Calls::unwatched || answer != nullptr || reasoning_budget || one_call;
  }
};

/// Throws as Grammars::constrain does.
ReplyPlan plan_reply(const OutputOptions& output_options, const ReplySyntax& syntax);

}  // namespace reprise::grammar
