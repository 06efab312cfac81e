#include "weights.hpp"

#include <set>
#include <vector>

namespace reprise::cpu {
namespace {

bool has_matrix(const sdk::Node& node) { return node.op == "embed" || node.op == "matmul"; }

/// In the order of first use, which is the order in which decoding streams through them.
std::vector<sdk::Tensor> matrices_of(const sdk::Graph& graph) {
  std::vector<sdk::Tensor> tensors;
  std::set<const reprise_tensor*> seen;
  for (const sdk::Node& node : graph.nodes) {
    if (has_matrix(node) && seen.insert(node.weights[0].get()).second) {
      tensors.push_back(node.weights[0]);
    }
  }
  return tensors;
}

std::size_t matrix_bytes(const sdk::Graph& graph) {
  std::size_t bytes = 0;
  for (const sdk::Tensor& tensor : matrices_of(graph)) bytes += Matrix(tensor).bytes();
  return bytes;
}

}  // namespace

std::size_t Weights::bytes_for(const sdk::Graph& graph) {
  std::size_t bytes = matrix_bytes(graph);
  for (const sdk::Node& node : graph.nodes) {
    for (std::size_t i = has_matrix(node) ? 1 : 0; i < node.weights.size(); ++i) {
      bytes += node.weights[i].rows() * node.weights[i].columns() * sizeof(float);
    }
  }
  return bytes;
}

Weights::Weights(const sdk::Graph& graph, Workers& workers) : memory_(matrix_bytes(graph)) {
  std::byte* next = memory_.data();
  workers.enter([&] {
    for (const sdk::Tensor& tensor : matrices_of(graph)) {
      const Matrix& matrix = matrices_.try_emplace(tensor.get(), tensor, next).first->second;
      workers.for_each(matrix.panels(),
                       [&](std::size_t panel, std::size_t) { matrix.pack(tensor, panel); });
      next += matrix.bytes();
    }
  });
}

}  // namespace reprise::cpu
