// From a model's files to an Embedder. All of this is for the main thread, and throws Error.
//
// Of the settings, it follows use.backend, model.weights and memory.limit. A text may have as many
// tokens as the model has positions, or as model.context says if that is fewer. Nothing is cached,
// so the settings of keys and values, tiers and drafts do not concern it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/chat/embed/embedder.hpp"
#include "core/engine/plugin/runtime.hpp"
#include "core/lib/checkpoint/checkpoint.hpp"
#include "core/lib/hub/locate.hpp"

namespace reprise {

/// Asks the model's family whether it gives embeddings, and no text.
bool gives_embeddings(Runtime& runtime, const Checkpoint& checkpoint);

struct EmbedderPlan {
  ModelInfo model;
  /// All that it will take, with a share for kRequestsPayer. It does not depend on memory.limit.
  std::vector<Account> accounts;
};

/// Goes as far as load_embedder does before it reads a weight. A model that does not fit is
/// refused.
EmbedderPlan plan_embedder(Runtime& runtime, const LocatedModel& located);

/// `name` is the one that clients are told. The result keeps no reference to `runtime`.
std::unique_ptr<Embedder> load_embedder(Runtime& runtime, const LocatedModel& located,
                                        const std::string& name);

}  // namespace reprise
