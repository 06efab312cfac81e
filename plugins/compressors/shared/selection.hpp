// Chooses the chunks of one text that stay.
#pragma once

#include <cstddef>
#include <reprise/compressor.hpp>
#include <span>
#include <vector>

#include "scorer.hpp"

namespace reprise::compressors {

struct Choice {
  const Passage& passage;
  const Scores& scores;
  std::span<const std::vector<std::size_t>> anchors;  ///< As find_anchors gives them.
  double anchor_share = 0;                            ///< The most that they take of the budget.
  std::span<const sdk::Cut> earlier;                  ///< What these took stays out.
};

/// Cuts that leave at most `budget` bytes, their marks included; or one short mark, if even that
/// is more. Anchors go in first, and then whatever is worth most for its bytes.
std::vector<sdk::Cut> choose_cuts(const Choice& choice, std::size_t budget);

}  // namespace reprise::compressors
