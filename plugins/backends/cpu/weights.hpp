#pragma once

#include <map>
#include <reprise/backend.hpp>
#include <vector>

#include "matrix.hpp"
#include "region.hpp"
#include "workers.hpp"

namespace reprise::cpu {

/// The packed matrices of a graph, each once however many nodes use it.
class Weights {
 public:
  /// With the vectors, such as gains and biases, which their stages hold.
  static std::size_t bytes_for(const sdk::Graph& graph, const sdk::Limits& limits);

  /// `lender` has the weights of the limits' lender, if there is one.
  Weights(const sdk::Graph& graph, const sdk::Limits& limits, const Weights* lender,
          const Workers& workers);

  /// The matrix of a node that has one. Only while the graph's tensors are valid.
  const Matrix& matrix(const sdk::Node& node) const { return matrices_.at(node.weights[0].get()); }
  /// Likewise, with all the rows of one of its `matrices_of`.
  const Matrix& matrix(const sdk::Tensor& tensor) const { return matrices_.at(tensor.get()); }
  /// Those of an indexed_matmul or head_matmul node, by id.
  std::vector<Matrix> experts(const sdk::Node& node) const;

 private:
  Region memory_;
  std::map<const reprise_tensor*, Matrix> matrices_;
};

}  // namespace reprise::cpu
