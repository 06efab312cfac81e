// Tells the engine which of a reply's text is its answer, since only there a stop string counts.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "core/engine/scheduler/token_text.hpp"

namespace reprise {

/// Follows one reply, on the engine's thread.
class StopScope {
 public:
  /// The text so far ends in `undecided` bytes that may yet be answer. Just before those are
  /// `answer` bytes that have now turned out to be.
  struct Step {
    std::size_t answer = 0;
    std::size_t undecided = 0;
  };

  virtual ~StopScope() = default;

  /// Takes the next character of the text, and the tokens that start in it.
  virtual Step read(std::string_view character, std::span<const TokenInText> tokens) = 0;
  /// Comes last. `cut_off` is true unless the model itself ended the reply.
  virtual Step finish(bool cut_off) = 0;
};

}  // namespace reprise
