// A model's lasting tensors, and where each node runs.
#pragma once

#include "state.hpp"
#include "weights.hpp"

namespace reprise::ggml {

struct Placement {
  std::vector<Place> places;  ///< Of each node's weights and state.
  /// Nodes that must run in their place. The scheduler may run the others elsewhere: for a long
  /// prompt it brings the host's weights to the card, one at a time.
  std::vector<bool> pinned;
  std::vector<std::string> on_host = {};  ///< For people: what is there, and why.
};

/// The limits with pools of just `tokens`, for a layout that is only tried or measured.
inline sdk::Limits with_pools_of(std::uint64_t tokens, sdk::Limits limits) {
  limits.pool_tokens = tokens;
  if (limits.window_tokens > 0) limits.window_tokens = tokens;
  return limits;
}

/// The graph's tensors are touched only by the constructor and by `weights.upload`.
struct Layout {
  Layout(const Device& on, const sdk::Graph& of, const sdk::Limits& limits, Placement placed,
         const Weights* lender = nullptr)
      : device(on),
        graph(of),
        placement(std::move(placed)),
        state(on, of, limits, placement.places),
        weights(on, of, limits, placement.places, lender) {}

  const Device& device;
  const sdk::Graph& graph;
  Placement placement;
  State state;
  Weights weights;
};

}  // namespace reprise::ggml
