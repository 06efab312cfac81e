// A source of guesses at a reply's next tokens, as the scheduler sees it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/engine/model/runner.hpp"

namespace reprise {

struct Draft {
  Sequence* sequence = nullptr;
  std::span<const Token> history;  ///< The sequence's tokens, and the one that was drawn last.
  std::uint32_t most = 0;          ///< At least 1.

  /// The answer. Nothing in it is trusted.
  std::vector<Token> tokens;
  std::vector<float> probabilities;  ///< Of each token, given that those before it are right.
  std::string fault;                 ///< Empty unless the drafter has failed on this sequence.
};

/// Whatever it proposes, a reply's tokens stay the same. For the engine's thread.
class Drafter {
 public:
  virtual ~Drafter() = default;
  virtual void propose(std::span<Draft> drafts) = 0;
  /// Its drafts are to be checked in full, whether or not that pays.
  virtual bool fixed_depth() const { return false; }
};

}  // namespace reprise
