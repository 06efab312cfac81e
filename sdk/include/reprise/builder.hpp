// Builds a graph from a checkpoint's tensors, under their names in both formats.
#pragma once

#include <memory>
#include <string>

#include "checkpoint.hpp"
#include "made_tensor.hpp"
#include "ops.hpp"

namespace reprise::sdk {

/// Tensors are named within the current scope, and without ".weight" unless a comment says so.
class Builder {
 public:
  explicit Builder(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  const Checkpoint& checkpoint() const { return checkpoint_; }
  Graph& graph() { return graph_; }
  std::uint32_t width(Value x) const { return graph_.nodes[x].width; }

  /// From now on, tensors' names start with `scope`, and nodes are in `layer`.
  void enter(Name scope, std::int32_t layer = -1) {
    scope_ = std::move(scope);
    layer_ = layer;
  }

  /// These two take a tensor's whole name within the scope.
  Tensor tensor(const Name& name) const { return checkpoint_.tensor(scope_ + name); }
  bool has_tensor(const Name& name) const {
    return checkpoint_.find_tensor(scope_ + name).has_value();
  }
  /// Of two names for one tensor: `usual`, unless a GGUF file has only `other`. Either may leave
  /// ".weight" out.
  Name either(const Name& usual, const std::string& other) const {
    const auto has = [&](const Name& name) {
      return has_tensor(name) || has_tensor(name + ".weight");
    };
    const Name second{other, usual.hugging_face};
    return !has(usual) && has(second) ? second : usual;
  }
  Tensor weight(const Name& name) const { return tensor(name + ".weight"); }

  Value append(Node node) {
    node.layer = layer_;
    return sdk::append(graph_, std::move(node));
  }

  Value input(std::uint32_t width) { return append({.op = "input", .width = width}); }
  Value add(Value a, Value b) { return append({"add", {a, b}}); }
  Value mul(Value a, Value b) { return append({"mul", {a, b}}); }
  Value concat(Value a, Value b) { return append({"concat", {a, b}}); }
  Value sigmoid(Value x) { return append({"sigmoid", {x}}); }
  Value scale(Value x, double factor) { return append({"scale", {x}, {}, {{"factor", {factor}}}}); }
  Value repeat(Value x, double count) { return append({"repeat", {x}, {}, {{"count", {count}}}}); }
  Value mean(Value x, double count) { return append({"mean", {x}, {}, {{"count", {count}}}}); }
  Value recent(Value x, double count) { return append({"recent", {x}, {}, {{"count", {count}}}}); }

  Value slice(Value x, double stride, double offset, double count) {
    return append(
        {"slice", {x}, {}, {{"stride", {stride}}, {"offset", {offset}}, {"count", {count}}}});
  }

  /// With a bias, if the checkpoint has one. `rows`, unless 0, is the width that it must give.
  Value linear(Value x, const Name& name, std::uint64_t rows = 0) {
    Node node{"matmul", {x}, {weight(name)}};
    if (rows != 0) ops::require_shape(node, node.weights[0], {rows, width(x)});
    if (has_tensor(name + ".bias")) node.weights.push_back(tensor(name + ".bias"));
    return append(std::move(node));
  }

  /// Makes the graph own a tensor of made_tensor.hpp.
  Tensor own(const std::shared_ptr<const MadeTensor>& made) {
    graph_.owned.push_back(made);
    return made->tensor();
  }
  /// The same values as a matrix with a row for each outermost index, in the type that is stored.
  Tensor flattened(const Tensor& source) { return own(flatten(source)); }

 private:
  Checkpoint checkpoint_;
  Name scope_;
  std::int32_t layer_ = -1;
  Graph graph_;
};

}  // namespace reprise::sdk
