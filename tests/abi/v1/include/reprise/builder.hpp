// Builds a graph from a checkpoint's tensors, under their names in both formats.
#pragma once

#include <memory>
#include <string>

#include "checkpoint.hpp"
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
  Tensor weight(const Name& name) const { return tensor(name + ".weight"); }

  Value append(Node node) {
    node.layer = layer_;
    return sdk::append(graph_, std::move(node));
  }

  Value input(std::uint32_t width) { return append({.op = "input", .width = width}); }
  Value add(Value a, Value b) { return append({"add", {a, b}}); }
  Value concat(Value a, Value b) { return append({"concat", {a, b}}); }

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

  /// The same values as a matrix with a row for each outermost index, in the type that is stored.
  Tensor flattened(const Tensor& source) {
    const auto flat = std::make_shared<const Flattened>(source);
    graph_.owned.push_back(flat);
    return Tensor(&flat->view);
  }

 private:
  struct Flattened {
    explicit Flattened(const Tensor& whole)
        : source(whole),
          name(whole.name() + " (flattened)"),
          rows_each(whole.shape().size() < 2
                        ? 1
                        : whole.rows() / std::max<std::uint64_t>(whole.shape()[0], 1)),
          shape{whole.rows() / std::max<std::uint64_t>(rows_each, 1), rows_each * whole.columns()},
          view{sizeof view, name.c_str(), whole.get()->type, 2, shape, this, read} {}

    static reprise_status read(const reprise_tensor* tensor, std::uint64_t first_row,
                               std::uint64_t row_count, void* destination, reprise_error* error) {
      const auto& self = *static_cast<const Flattened*>(tensor->context);
      return guarded(error, [&] {
        self.source.read(first_row * self.rows_each, row_count * self.rows_each, destination);
      });
    }

    Tensor source;
    std::string name;
    std::uint64_t rows_each;
    std::uint64_t shape[2];
    reprise_tensor view;
  };

  Checkpoint checkpoint_;
  Name scope_;
  std::int32_t layer_ = -1;
  Graph graph_;
};

}  // namespace reprise::sdk
