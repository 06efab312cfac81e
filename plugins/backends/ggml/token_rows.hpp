// Tensors that each have a row for every token of one pool.
#pragma once

#include <map>
#include <reprise/graph.hpp>

#include "api.hpp"

namespace reprise::ggml {

class TokenRows {
 public:
  void add(sdk::Value node, ggml_tensor* tensor) { by_node_[node].push_back(tensor); }
  bool has(sdk::Value node) const { return by_node_.contains(node); }
  /// In the order in which they were added.
  const std::vector<ggml_tensor*>& of(sdk::Value node) const { return by_node_.at(node); }

  /// The ranges must not overlap.
  void copy(std::uint64_t from, std::uint64_t to, std::uint64_t count) const;
  /// The bytes are each tensor's rows in turn.
  void read(std::uint64_t first, std::uint64_t count, void* bytes) const;
  void write(std::uint64_t first, std::uint64_t count, const void* bytes) const;

 private:
  std::map<sdk::Value, std::vector<ggml_tensor*>> by_node_;
};

}  // namespace reprise::ggml
