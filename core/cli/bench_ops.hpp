// Where a step's time goes, on any backend, with no help from it.
//
// Nodes of one op and shape, from all layers and with their own weights, are put in a graph of
// their own. That is timed against the same graph with only one of them, so the difference has none
// of what a step costs anyway: its launch, its transfers, the wait for the device. But the nodes
// are away from their neighbours, so they neither fuse with those nor wait for them. The sum
// therefore differs from the whole step's time, in either direction.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/engine/model/load_model.hpp"

namespace reprise {

struct OpTime {
  std::string op;
  std::size_t nodes = 0;
  double seconds = 0;  ///< For all of them. Noise may make a very small one negative.
};

/// One step of one sequence, which wants one row of logits.
struct TimedStep {
  std::string work;
  std::uint32_t depth = 0;
  std::uint32_t tokens = 0;
  double seconds = 0;            ///< The fastest of the whole model's, as each op's is the fastest.
  std::vector<OpTime> ops = {};  ///< The slowest first.
};

/// Returns of how many runs a step's time is the fastest. The whole and its ops need as many, or a
/// busy machine would favour one. Single tokens are cheap, so they get more.
inline std::uint32_t runs_of(std::uint32_t tokens, std::uint32_t repeats) {
  return 2 + repeats * (tokens == 1 ? 8 : 1);
}

/// Fills in the ops of steps whose depths do not fall. The loader is one that has not loaded.
/// Throws Error or sdk::Failure if the backend declines or fails one of the graphs.
void time_ops(const PluginHandle<reprise_backend>& backend, const ModelLoader& loader,
              std::uint32_t repeats, std::vector<TimedStep>& steps);

}  // namespace reprise
