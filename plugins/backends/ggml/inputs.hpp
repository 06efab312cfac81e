// What a program is told before each run. None of it is larger than the step's tokens, or than the
// pages or blocks that it reads.
#pragma once

#include "lowering.hpp"
#include "sequence.hpp"

namespace reprise::ggml {

/// A feed whose sequence has not yet advanced. For a replay it has only its slot and state.
struct Fed {
  const sdk::Feed* feed = nullptr;
  FeedSize size = {};
  std::uint32_t slot = 0;
  Slot state = {};
  ByPool<std::uint32_t> first_page = {};  ///< The index in its sequence of the first of `pages`.
  ByPool<Pages> pages = {};
};

struct Given {
  std::vector<Fed> feeds = {};
  StepPlan plan = {};
  ByPool<std::size_t> spare_page = {};
  std::span<const Move> moves = {};
};

/// Writes them to their staging. The shape is the program's own, and not the plan's.
void fill_inputs(Lowering& lowered, const Given& given);

}  // namespace reprise::ggml
