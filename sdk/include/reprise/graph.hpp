// The graph of graph.h as plain values, and its conversion from and to the C form.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graph.h"
#include "tensor.hpp"

namespace reprise::sdk {

/// The index of the node that gives a value.
using Value = std::uint32_t;

/// See reprise_row_function. It must not throw.
using RowFunction = std::function<void(const float* const* inputs, float* output)>;

struct Node {
  std::string op;
  std::vector<Value> inputs = {};
  std::vector<Tensor> weights = {};
  std::map<std::string, std::vector<double>> attributes = {};
  RowFunction function = {};
  std::uint32_t width = 0;
  std::int32_t layer = -1;

  const std::vector<double>& numbers(const std::string& name) const {
    const auto found = attributes.find(name);
    if (found == attributes.end() || found->second.empty()) {
      throw Failure("op " + op + " lacks its attribute " + name);
    }
    return found->second;
  }
  float number(const std::string& name) const { return static_cast<float>(numbers(name).front()); }
  float number(const std::string& name, float fallback) const {
    return attributes.contains(name) ? number(name) : fallback;
  }
  std::uint32_t integer(const std::string& name) const {
    const double value = numbers(name).front();
    if (!(value >= 0 && value <= INT32_MAX)) {
      throw Failure("attribute " + name + " of op " + op + " is out of range");
    }
    return static_cast<std::uint32_t>(value);
  }
};

struct Graph {
  std::vector<Node> nodes;
  std::uint32_t trained_context = 0;

  std::uint32_t input_width(const Node& node, std::size_t input) const {
    return nodes.at(node.inputs.at(input)).width;
  }
};

inline Node import_node(const reprise_node& source) {
  Node node{source.op, {source.inputs, source.inputs + source.input_count}};
  node.width = source.width;
  node.layer = source.layer;
  for (const auto* weight : std::span(source.weights, source.weight_count)) {
    node.weights.emplace_back(weight);
  }
  for (const auto* attribute : std::span(source.attributes, source.attribute_count)) {
    node.attributes[attribute->name].assign(attribute->values,
                                            attribute->values + attribute->count);
  }
  if (source.function != nullptr) {
    node.function = std::bind_front(source.function, source.function_context);
  }
  return node;
}

inline Graph import_graph(const reprise_graph& source) {
  Graph graph{{}, source.trained_context};
  for (const auto* node : std::span(source.nodes, source.node_count)) {
    graph.nodes.push_back(import_node(*node));
  }
  return graph;
}

/// Owns a Graph and its C form, whose `context` points back here.
class ExportedGraph {
 public:
  explicit ExportedGraph(Graph graph) : graph_(std::move(graph)) {
    for (Node& node : graph_.nodes) list_.push_back(&nodes_.emplace_back(node).view);
    view_ = {sizeof view_, list_.data(), list_.size(), graph_.trained_context, this};
  }
  ExportedGraph(const ExportedGraph&) = delete;
  ExportedGraph& operator=(const ExportedGraph&) = delete;

  const reprise_graph* get() const { return &view_; }

 private:
  struct ExportedNode {
    explicit ExportedNode(Node& node) {
      for (const Tensor& weight : node.weights) weights.push_back(weight.get());
      for (const auto& [name, values] : node.attributes) {
        attributes.push_back(
            {sizeof(reprise_attribute), name.c_str(), values.data(), values.size()});
      }
      for (const auto& attribute : attributes) attribute_list.push_back(&attribute);
      view = {sizeof view,
              node.op.c_str(),
              node.width,
              node.layer,
              node.inputs.data(),
              node.inputs.size(),
              weights.data(),
              weights.size(),
              attribute_list.data(),
              attributes.size(),
              node.function ? call : nullptr,
              &node.function};
    }
    static void call(void* function, const float* const* inputs, float* output) noexcept {
      (*static_cast<RowFunction*>(function))(inputs, output);
    }

    std::vector<const reprise_tensor*> weights;
    std::vector<reprise_attribute> attributes;
    std::vector<const reprise_attribute*> attribute_list;
    reprise_node view{};
  };

  Graph graph_;
  std::deque<ExportedNode> nodes_;
  std::vector<const reprise_node*> list_;
  reprise_graph view_{};
};

}  // namespace reprise::sdk
