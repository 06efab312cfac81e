#pragma once

#include <reprise/family.h>

#include <map>
#include <memory>
#include <reprise/graph.hpp>
#include <string>

#include "core/config/settings.hpp"
#include "core/plugin/handle.hpp"
#include "core/service/held_tensor.hpp"

namespace reprise {

/// The graph that a family gives for a checkpoint, checked, with its weights in their final types.
class ModelGraph {
 public:
  using Tensors = std::map<std::string, HeldTensor, std::less<>>;

  /// Throws Error if the family refuses the checkpoint or gives a graph that breaks a rule.
  ModelGraph(const Checkpoint& checkpoint, const PluginHandle<reprise_family>& family,
             WeightFormat weights);

  const reprise_graph* view() const { return view_.get(); }
  const sdk::Graph& graph() const { return graph_; }
  /// Those that the family asked for.
  const Tensors& tensors() const { return tensors_; }
  const std::string& family() const { return family_; }
  std::uint32_t vocabulary() const { return graph_.nodes.back().width; }
  std::uint32_t trained_context() const { return graph_.trained_context; }
  /// The matrices' types, the most used first: such as "Q4_K, Q6_K".
  std::string weight_types() const;

 private:
  void check_rules() const;
  void choose_types(WeightFormat weights);

  std::string family_;
  Tensors tensors_;
  std::unique_ptr<const reprise_graph, void (*)(const reprise_graph*)> view_;
  sdk::Graph graph_;
};

}  // namespace reprise
