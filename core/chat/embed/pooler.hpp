// Makes a text's embedding of the rows that a graph gives for its tokens.
#pragma once

#include <cstddef>
#include <reprise/graph.hpp>
#include <span>
#include <string>
#include <vector>

namespace reprise {

/// Does what the graph's REPRISE_GRAPH_POOLING and REPRISE_GRAPH_NORMALIZE say. Any number of
/// threads may use it at once.
class Pooler {
 public:
  /// Throws Error, naming the family, if the graph has no pooling, or one that this release does
  /// not know.
  Pooler(const sdk::Graph& graph, const std::string& family);

  /// Returns how many values an embedding has.
  std::size_t dimensions() const { return modes_.size() * width_; }
  /// `rows` has one for each token, and at least one. `embedding` has `dimensions` values.
  void pool(std::span<const float> rows, std::span<float> embedding) const;

 private:
  std::size_t width_;
  std::vector<int> modes_;
  bool normalizes_ = false;
};

}  // namespace reprise
