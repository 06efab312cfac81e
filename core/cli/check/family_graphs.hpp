// Faults that show in a family's graph, whatever the weights are. Each function throws Error for
// one.
#pragma once

#include "core/engine/model/model_graph.hpp"

namespace reprise::check {

/// Every node that has weights bears on the result, unless it is named for a tap.
void require_no_idle_weights(const ModelGraph& model);

/// Something tells the model where its tokens stand, and the queries of each attention layer are
/// rotated as its keys are. Some layers may have no rope, as in many sound models.
void require_sense_of_order(const sdk::Graph& graph);

/// Another base for the rope, or another epsilon for the norms, gives another graph.
void require_settings_followed(const Checkpoint& checkpoint,
                               const PluginHandle<reprise_family>& family);

}  // namespace reprise::check
