// Draws the next token from a row of logits. The draw depends on the seed and the position, and on
// no earlier draw, so a reply is the same batched or alone, drafted or plain.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/engine/scheduler/logit_row.hpp"
#include "core/engine/scheduler/sampling.hpp"

namespace reprise {

/// Returns the number in [0, 1) that decides the token at `position`.
double uniform_at(std::uint64_t seed, std::size_t position);

/// Chooses tokens. It holds only scratch space, so a draw depends on its arguments alone.
class Sampler {
 public:
  /// Returns the token after `history`, whose first `prompt_length` tokens are the prompt. `logits`
  /// has one for each id that may be drawn. The filters rank equal logits by id, and the tokens
  /// that pass them share [0, 1) in the order of their ids. Throws Error if a logit is not finite,
  /// or if the bias rules every token out. `allowed` is a mask from Constraint::allowed, or empty.
  Token draw(std::span<const float> logits, const Sampling& sampling,
             std::span<const Token> history, std::size_t prompt_length,
             std::span<const std::uint64_t> allowed = {});
  /// Returns the token that the whole row gives, but asks for that row only if the logits that its
  /// shortlist lacks could matter. The feed must have had the same temperature, unless that is 0.
  Token draw(LogitRow& row, const Sampling& sampling, std::span<const Token> history,
             std::size_t prompt_length, std::span<const std::uint64_t> allowed = {});

 private:
  std::optional<std::size_t> settle(const Shortlist& list, std::span<float> logits,
                                    const Sampling& sampling, bool is_plain, double uniform);
  std::span<const float> confine(std::span<const float> logits,
                                 std::span<const std::uint64_t> allowed);
  void adjust(const Sampling& sampling, std::span<const Token> history, std::size_t prompt_length);
  template <class Change>
  void change_each_distinct(std::span<const Token> tokens, Change change);
  std::size_t choose(std::span<const float> logits, float peak, const Sampling& sampling,
                     double uniform);
  std::span<const float> weigh(std::span<const float> logits, float peak, const Sampling& sampling,
                               double top_p);

  std::vector<float> adjusted_;
  std::vector<float> weights_;
  std::vector<std::uint32_t> counts_;  ///< They are all zero between calls.
};

}  // namespace reprise
