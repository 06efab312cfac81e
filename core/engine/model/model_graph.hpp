// The host's side of family.h. Every graph is checked here against the rules of its ops, so that a
// backend can trust its shapes.
#pragma once

#include <reprise/family.h>

#include <map>
#include <memory>
#include <reprise/graph.hpp>
#include <string>

#include "core/engine/config/settings.hpp"
#include "core/engine/model/held_tensor.hpp"
#include "core/engine/plugin/handle.hpp"
#include "core/lib/base/key.hpp"

namespace reprise {

/// Which graph of a checkpoint is wanted.
struct GraphChoice {
  std::string part = {};  ///< Such as REPRISE_PART_MTP; empty for the main model.
  /// Unless this is 0, the graph is cut to what the named nodes of so many first layers need, and
  /// gives no logits.
  std::uint32_t layers = 0;
};

/// The graph that a family gives for a checkpoint, checked, with its weights in their final types.
class ModelGraph {
 public:
  using Tensors = std::map<std::string, HeldTensor, std::less<>>;

  /// Throws Error if the family refuses the checkpoint or gives a graph that breaks a rule.
  ModelGraph(const Checkpoint& checkpoint, const PluginHandle<reprise_family>& family,
             WeightFormat weights, const GraphChoice& choice = {});

  const reprise_graph* view() const { return changed_ ? changed_->get() : view_.get(); }
  const sdk::Graph& graph() const { return graph_; }
  /// Returns the checkpoint's tensors that the family asked for, less those of layers that were
  /// cut.
  const Tensors& tensors() const { return tensors_; }
  const std::string& family() const { return family_; }
  /// Returns the family's PluginHandle::build id.
  const std::string& family_build_id() const { return family_build_id_; }
  /// Returns a digest of the checkpoint's settings that the family read.
  const Key& settings_digest() const { return settings_digest_; }
  /// Returns the width of the last node, as it was before any cut.
  std::uint32_t vocabulary() const { return vocabulary_; }
  /// Returns the nodes of a name such as REPRISE_TAP_KEYS in order, as reprise_limits takes taps.
  std::vector<sdk::Value> named(std::string_view name) const;
  /// Returns the width of the rows that a feed must give, or 0 if the graph has no input node.
  std::uint32_t input_width() const;
  std::uint32_t trained_context() const { return graph_.trained_context; }
  /// Returns the matrices' types with the most used first, such as "Q4_K, Q6_K".
  std::string weight_types() const;

 private:
  void check_rules() const;
  void cut(std::uint32_t layers);
  void choose_types(WeightFormat weights);

  std::string family_;
  std::string family_build_id_;
  Key settings_digest_{};
  Tensors tensors_;
  std::unique_ptr<const reprise_graph, void (*)(const reprise_graph*)> view_;
  sdk::Graph graph_;
  std::unique_ptr<sdk::ExportedGraph> changed_;  ///< This is null if it is the family's own.
  std::uint32_t vocabulary_ = 0;
};

}  // namespace reprise
