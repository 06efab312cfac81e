// What a backend's results are compared with.
#pragma once

#include <string>

#include "core/cli/check/trial.hpp"

namespace reprise::report {

/// Computes a graph's rows with next to no rounding. For the backend `cpu` that is the reference's
/// work. For any other, `cpu` does it from weights that are decoded to floats, and in one step,
/// which takes a hundredth of the time.
class Oracle {
 public:
  /// The graph's tensors must outlive it. Throws Error if there is no `cpu`.
  Oracle(PluginRegistry& plugins, const std::string& backend, sdk::Graph graph);

  /// Returns whom the results are from, for people.
  const char* name() const { return is_reference_ ? "the reference" : "cpu, on decoded weights"; }
  /// Returns the graph, in which all weights are floats.
  const sdk::Graph& graph() const { return graph_; }
  /// Returns all rows of the last node, for a sequence of up to 512 tokens.
  check::Floats rows(const check::ReferenceFeed& whole) const;

  /// Returns how many tokens give one row of the last node.
  std::uint32_t joined() const;

 private:
  PluginHandle<reprise_backend> cpu_;
  bool is_reference_;
  sdk::Graph graph_;
};

}  // namespace reprise::report
