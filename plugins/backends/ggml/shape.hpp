// All that a ggml graph depends on. Steps of equal shapes share one graph. Lengths
// count only in whole grains, so that plain decoding reuses a graph, which CUDA can replay; its
// fast attention needs that padding too.
#pragma once

#include <cstdint>
#include <reprise/graph.hpp>
#include <vector>

namespace reprise::ggml {

struct FeedShape {
  std::uint32_t count = 0;
  std::uint32_t outputs = 0;
  std::uint32_t settled = 0;  ///< The tokens that enter the recurrent state; the others wait.
  std::uint32_t slot = 0;
  std::uint64_t start = 0;  ///< Of its extent in the pool.
  std::uint64_t span = 0;   ///< Its length after the step, in whole grains.
  // If windows are kept apart, the rows of their pool that it reads:
  std::uint64_t window_start = 0;
  std::uint64_t window_span = 0;   ///< In whole grains.
  std::uint64_t window_first = 0;  ///< The token that the first of them is for.

  bool operator==(const FeedShape&) const = default;
};

struct StepShape {
  std::vector<FeedShape> feeds;
  std::vector<sdk::Value> taps = {};  ///< Those that some feed wants.
  bool embeddings = false;
  bool positions = false;

  bool operator==(const StepShape&) const = default;
};

/// The first rows of a slot's journal enter its state.
struct Replay {
  std::uint32_t slot;
  std::uint32_t rows;

  bool operator==(const Replay&) const = default;
};

/// The states of these slots are copied to their backups.
struct Backup {
  std::vector<std::uint32_t> slots;

  bool operator==(const Backup&) const = default;
};

}  // namespace reprise::ggml
