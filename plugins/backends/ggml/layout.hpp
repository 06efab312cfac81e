// A model's lasting tensors, and where each node runs.
#pragma once

#include "host_nodes.hpp"
#include "state.hpp"
#include "weights.hpp"

namespace reprise::ggml {

struct Placement {
  std::vector<Place> places;  ///< Of each node's weights and state.
  /// Nodes that must run in their place. The others run where their weights are; or for a long
  /// prompt on the card, to which the host's weights are brought one at a time.
  std::vector<bool> pinned;
  std::vector<std::string> on_host = {};  ///< For people: what is there, and why.
};

/// The graph's tensors are touched only by the constructor, `weights.upload` and `host_nodes.load`.
struct Layout {
  Layout(const Device& on, const sdk::Graph& of, const sdk::Limits& limits, Placement placed,
         const Weights* lender = nullptr)
      : device(on),
        graph(of),
        kv(limits.kv),
        placement(std::move(placed)),
        state(on, of, limits, placement.places),
        weights(on, of, limits, placement.places, lender),
        host_nodes(on, of, limits, placement) {}

  const Device& device;
  const sdk::Graph& graph;
  const reprise_kv_quantizer* kv;
  Placement placement;
  State state;
  Weights weights;
  HostNodes host_nodes;
};

}  // namespace reprise::ggml
