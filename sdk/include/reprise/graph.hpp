// The graph of graph.h as plain values, and its conversion from and to the C form.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph.h"
#include "tensor.hpp"

namespace reprise::sdk {

/// The index of the node that gives a value.
using Value = std::uint32_t;

/// See reprise_row_function. It must not throw.
using RowFunction = std::function<void(const float* const* inputs, float* output)>;

using Attributes = std::map<std::string, std::vector<double>>;

struct Node {
  std::string op;
  std::vector<Value> inputs = {};
  std::vector<Tensor> weights = {};
  Attributes attributes = {};
  RowFunction function = {};
  std::uint32_t width = 0;
  std::int32_t layer = -1;
  std::string name = {};

  const std::vector<double>& numbers(const std::string& key) const {
    const auto found = attributes.find(key);
    if (found == attributes.end() || found->second.empty()) {
      throw Failure("op " + op + " lacks its attribute " + key);
    }
    return found->second;
  }
  float number(const std::string& key) const { return static_cast<float>(numbers(key).front()); }
  float number(const std::string& key, float fallback) const {
    return attributes.contains(key) ? number(key) : fallback;
  }
  std::uint32_t integer(const std::string& key, std::uint32_t fallback) const {
    return attributes.contains(key) ? integer(key) : fallback;
  }
  std::uint32_t integer(const std::string& key) const {
    const double value = numbers(key).front();
    if (!(value >= 0 && value <= INT32_MAX)) {
      throw Failure("attribute " + key + " of op " + op + " is out of range");
    }
    return static_cast<std::uint32_t>(value);
  }
};

struct Graph {
  std::vector<Node> nodes;
  std::uint32_t trained_context = 0;
  Attributes attributes = {};
  std::vector<std::string> other_parts = {};
  /// Whatever stands behind tensors that the family made itself.
  std::vector<std::shared_ptr<const void>> owned = {};
  std::string image_processor = {};

  std::uint32_t input_width(const Node& node, std::size_t input) const {
    return nodes.at(node.inputs.at(input)).width;
  }
};

inline Attributes import_attributes(const reprise_attribute* const* list, std::size_t count) {
  Attributes attributes;
  for (const auto* given : std::span(list, count)) {
    const reprise_attribute each = read_sized(given);
    if (each.name == nullptr) throw Failure("a graph has an attribute without a name");
    attributes[each.name].assign(each.values, each.values + each.count);
  }
  return attributes;
}

inline Node import_node(const reprise_node& given) {
  const reprise_node source = read_sized(&given);
  if (source.op == nullptr) throw Failure("a graph has a node without an op");
  Node node{source.op, {source.inputs, source.inputs + source.input_count}};
  node.width = source.width;
  node.layer = source.layer;
  for (const auto* weight : std::span(source.weights, source.weight_count)) {
    node.weights.emplace_back(weight);
  }
  node.attributes = import_attributes(source.attributes, source.attribute_count);
  if (source.name != nullptr) node.name = source.name;
  if (source.function != nullptr) {
    node.function = std::bind_front(source.function, source.function_context);
  }
  return node;
}

inline Graph import_graph(const reprise_graph& given) {
  const reprise_graph source = read_sized(&given);
  Graph graph{{}, source.trained_context};
  for (const auto* node : std::span(source.nodes, source.node_count)) {
    graph.nodes.push_back(import_node(*node));
  }
  graph.attributes = import_attributes(source.attributes, source.attribute_count);
  for (const char* const* start = source.other_parts; start && *start; ++start) {
    graph.other_parts.emplace_back(*start);
  }
  if (source.image_processor != nullptr) graph.image_processor = source.image_processor;
  return graph;
}

/// Owns a Graph and its C form, whose `context` points back here.
class ExportedGraph {
 public:
  explicit ExportedGraph(Graph graph) : graph_(std::move(graph)), attributes_(graph_.attributes) {
    for (Node& node : graph_.nodes) list_.push_back(&nodes_.emplace_back(node).view);
    for (const std::string& start : graph_.other_parts) other_parts_.push_back(start.c_str());
    other_parts_.push_back(nullptr);
    view_ = {sizeof view_,
             list_.data(),
             list_.size(),
             graph_.trained_context,
             this,
             attributes_.list.data(),
             attributes_.list.size(),
             other_parts_.data(),
             graph_.image_processor.empty() ? nullptr : graph_.image_processor.c_str()};
  }
  ExportedGraph(const ExportedGraph&) = delete;
  ExportedGraph& operator=(const ExportedGraph&) = delete;

  const reprise_graph* get() const { return &view_; }

 private:
  struct ExportedAttributes {
    explicit ExportedAttributes(const Attributes& attributes) {
      for (const auto& [name, values] : attributes) {
        views.push_back({sizeof(reprise_attribute), name.c_str(), values.data(), values.size()});
      }
      for (const auto& view : views) list.push_back(&view);
    }

    std::vector<reprise_attribute> views;
    std::vector<const reprise_attribute*> list;
  };

  struct ExportedNode {
    explicit ExportedNode(Node& node) : attributes(node.attributes) {
      for (const Tensor& weight : node.weights) weights.push_back(weight.get());
      view = {sizeof view,
              node.op.c_str(),
              node.width,
              node.layer,
              node.inputs.data(),
              node.inputs.size(),
              weights.data(),
              weights.size(),
              attributes.list.data(),
              attributes.list.size(),
              node.function ? call : nullptr,
              &node.function,
              node.name.empty() ? nullptr : node.name.c_str()};
    }
    static void call(void* function, const float* const* inputs, float* output) noexcept {
      (*static_cast<RowFunction*>(function))(inputs, output);
    }

    std::vector<const reprise_tensor*> weights;
    ExportedAttributes attributes;
    reprise_node view{};
  };

  Graph graph_;
  ExportedAttributes attributes_;
  std::vector<const char*> other_parts_;
  std::deque<ExportedNode> nodes_;
  std::vector<const reprise_node*> list_;
  reprise_graph view_{};
};

}  // namespace reprise::sdk
