#pragma once

#include <map>
#include <reprise/graph.hpp>

#include "matrix.hpp"
#include "region.hpp"
#include "workers.hpp"

namespace reprise::cpu {

/// The packed matrices of a graph, each once however many nodes use it.
class Weights {
 public:
  /// With the vectors, such as gains and biases, which their stages hold.
  static std::size_t bytes_for(const sdk::Graph& graph);

  Weights(const sdk::Graph& graph, Workers& workers);

  /// The matrix of an embed or matmul node. Only while the graph's tensors are valid.
  const Matrix& matrix(const sdk::Node& node) const { return matrices_.at(node.weights[0].get()); }

 private:
  Region memory_;
  std::map<const reprise_tensor*, Matrix> matrices_;
};

}  // namespace reprise::cpu
