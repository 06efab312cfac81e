// A graph's operands, each in its node's place.
//
// The matrices of HostNodes are packed there, and only described here. Such a node's other operands
// are small, and are kept on the card for its visits.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "operands.hpp"
#include "tensor_set.hpp"

namespace reprise::ggml {

class Weights {
 public:
  /// Only declares them. Without `lender`, those that the limits' lender has are left out of
  /// `bytes`, and the others can only be pretended.
  Weights(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits,
          const std::vector<Place>& places, const Weights* lender);

  std::uint64_t bytes(Place place) const { return sets_[place].bytes(); }
  void pretend();
  /// Reads the graph's tensors, a piece at a time.
  void upload();

  /// In the order of `operands_of`.
  const std::vector<ggml_tensor*>& of(sdk::Value node) const { return by_node_[node]; }

  /// That of its node, unless it was lent.
  Place place_of(const ggml_tensor* operand) const;
  bool is_packed(const ggml_tensor* operand) const { return packed_.has(operand); }
  /// Whether the limits' lender has a node's matrices. It is known only without `lender`.
  bool borrows(sdk::Value node) const;
  /// Where this holds a borrower's matrix: in `wanted` if it can. Nothing if it has none such.
  std::optional<Place> place_to_lend(const sdk::Tensor& matrix, Place wanted) const;

 private:
  ggml_tensor* lend(const std::string& name, Place place) const;

  const Weights* lender_;
  ByPlace<TensorSet> sets_;
  ByPlace<TensorSet> borrowed_;
  TensorSet packed_;  ///< It is never allocated.
  std::set<std::string> packed_names_;
  std::vector<std::vector<ggml_tensor*>> by_node_;
  std::map<std::string, ByPlace<ggml_tensor*>> by_name_;
  std::vector<std::pair<ggml_tensor*, Operand>> pending_;
};

}  // namespace reprise::ggml
