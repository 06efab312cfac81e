// The replies that one request asks for: several to a prompt, to several prompts, or both.
//
// Each choice is a request to the engine. The first for a prompt is its *leader*, and is just the
// request that the prompt would be alone. The others resume from what the leader has prefilled, as
// a regeneration does, so each is a branch that a next turn can go on from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/chat/pipeline/chat_turn.hpp"
#include "core/server/encoder.hpp"

namespace reprise {

inline constexpr std::uint32_t kMostChoicesPerPrompt = 128;
inline constexpr std::size_t kMostChoices = 2048;

struct SeededPrompt {
  std::vector<Token> tokens;
  std::uint64_t seed = 0;
};

/// Choice `k` of prompt `p` has the index `p * per_prompt + k`.
struct Choices {
  /// What all have in common. It has no prompt, and nothing that follows a reply.
  Request common;
  std::vector<SeededPrompt> prompts;
  std::uint32_t per_prompt = 1;
  RenewFollowers renew;  ///< Null if nothing follows a reply.
  bool echoes = false;   ///< Each reply repeats its prompt.

  /// Stands for a single choice whose request has been made, and keeps no copy of that.
  static Choices only_one() { return {.prompts = std::vector<SeededPrompt>(1)}; }

  std::size_t size() const { return prompts.size() * per_prompt; }
  bool is_leader(std::size_t index) const { return index % per_prompt == 0; }
  /// Only a leader scores its prompt. Making what follows the reply may take a while.
  Request request(std::size_t index) const;
};

/// The usage and the report of all choices together, whatever the order in which they end. A prompt
/// counts once, and so does what was reused of it. `read` is all that was prefilled, and the miss
/// is that of the choice which read most. What cannot be added up is the first choice's.
class ChoiceTotals {
 public:
  void add(const Answer& answer, bool is_leader);
  /// Replaces the answer's counts and its report, once all have been added.
  void put_into(Answer& answer) const;

 private:
  std::uint32_t prompt_tokens_ = 0;
  std::uint32_t reply_tokens_ = 0;
  std::uint32_t reasoning_tokens_ = 0;
  Report first_;
  Report sum_;  ///< Its warnings are those of the later choices.
  std::pair<std::uint32_t, std::size_t> miss_rank_;  ///< The `read` and the index of sum_.miss.
};

}  // namespace reprise
