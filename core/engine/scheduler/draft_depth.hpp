#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>
#include "core/engine/scheduler/drafter.hpp"

namespace reprise {

/// What a step costs by its number of tokens, learnt while running. The time of a step drifts with
/// the depth of its sequences and the load on the machine, so the curve is fitted only to the ratio
/// of two steps in a row.
class StepCost {
 public:
  StepCost();

  /// In steps of one token.
  double of(std::size_t tokens) const;
  /// What such a step would take now; 0 before any was measured.
  double unit_seconds() const { return unit_seconds_; }

  /// A step that wrote `replies` replies and read no prompt.
  void measure(std::size_t tokens, std::size_t decodes, double seconds);
  /// The next step cannot be compared with the last.
  void interrupt() { last_ = {}; }

 private:
  /// From 1 token to 2, from 2 to 4, and so on.
  struct Doubling {
    double growth = 0;  ///< Of the cost's logarithm.
    double variance = 0;
  };
  struct Step {
    std::size_t tokens = 0;
    std::size_t decodes = 0;
    double seconds = 0;
  };

  void fit(std::size_t from, std::size_t to, double ratio);

  std::array<Doubling, 8> doublings_{};
  Step last_;
  double unit_seconds_ = 0;
};

/// Decides how many tokens to draft, and how many of those to check, so that a step gives the most
/// tokens for its time. Plain logic: it is told what things took and what came of them.
class DraftDepth {
 public:
  /// If `fixed`, it always chooses as many as it may.
  explicit DraftDepth(std::uint32_t deepest, bool fixed = false);

  /// How many tokens to ask for now. 0 while drafting does not pay, but for a trial now and then.
  std::uint32_t to_draft();
  /// The drafter has answered `drafts`.
  void drafted(std::span<const Draft> drafts, double seconds);
  /// How many tokens of each draft to check, `most` in all, in a step that has `tokens` without
  /// them and writes `replies` replies.
  std::vector<std::size_t> to_verify(std::span<const Draft> drafts, std::size_t tokens,
                                     std::size_t decodes, std::size_t most);
  /// The model drew `drawn` where `draft` was proposed, checked or not.
  void note_outcome(const Draft& draft, std::span<const Token> drawn);
  /// A step of `tokens` tokens. `replies` is 0 if it read a prompt too.
  void stepped(std::size_t tokens, std::size_t decodes, double seconds);

 private:
  struct Candidate {
    double chance = 0;  ///< That it is accepted, with all before it.
    std::size_t draft = 0;
    std::size_t depth = 0;
  };
  /// How the drafts of about one stated probability have fared lately.
  struct Tally {
    double accepted = 0;
    double promised = 0;
    double count = 0;
  };

  double chance_of(float probability) const;
  std::vector<Candidate> rank(std::span<const Draft> drafts) const;

  void note_worth(std::span<const Candidate> candidates, std::size_t chosen, std::size_t tokens);

  bool fixed_;
  StepCost cost_;
  std::array<Tally, 12> tallies_{};
  /// For each depth: the tokens that drafting it has gained a step, beyond what checking it cost.
  std::vector<double> worth_;
  double level_seconds_ = 0;  ///< To draft one token deeper.
  double draft_seconds_ = 0;  ///< For the latest drafts.
  double rate_ = 0;           ///< Tokens for the time of a one-token step, lately.
  std::uint32_t steps_since_plain_ = 0;
  double trial_seconds_ = 0;  ///< What may still be spent on drafts that are not expected to pay.
};

}  // namespace reprise
