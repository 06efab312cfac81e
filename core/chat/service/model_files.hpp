// Getting a model's files, with the installed plugins as the judges of what is worth downloading.
#pragma once

#include "core/engine/model/model_graph.hpp"
#include "core/engine/plugin/runtime.hpp"
#include "core/lib/checkpoint/checkpoint.hpp"
#include "core/lib/hub/locate.hpp"

namespace reprise {

/// Takes a model that a family and a tokenizer plugin take. Of a GGUF file, the family must also
/// give the graph. It is for the main thread, and `runtime` must outlive it.
Judge plugins_judge(Runtime& runtime, const GraphChoice& choice = {});

/// Finds or downloads model.source, as locate_model does. Throws Error if there are several models.
LocatedModel locate_served_model(Runtime& runtime);

/// What a model is called before it has been found.
std::string configured_name(const ModelConfig& model);

/// Does for model.source what pull_model does, and for its head too if the drafter is to use that.
LocatedModel pull_served_model(Runtime& runtime);

/// Opens a model with its multi-token head, which for a GGUF model that has none inside may be a
/// file beside it, or on the hub. If there is none, that is left for the family to say. `check` is
/// as for locate_head. Throws Error for the head of another model.
Checkpoint open_with_head(const LocatedModel& located, bool check = false);

}  // namespace reprise
