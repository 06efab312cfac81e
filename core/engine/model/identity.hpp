// What a model's cached state depends on, beside its tokens.
#pragma once

#include <string>

#include "core/lib/base/key.hpp"

namespace reprise {

/// The cache's root key covers every member but the name, so state is reused only where they are
/// all equal. They are also stored with each conversation, so that a miss can say which changed.
struct ModelIdentity {
  std::string name;       ///< The model's name, for people.
  Key weights{};          ///< WeightsDigest: the tensors' content and types, and the graph.
  std::string kv_layout;  ///< ModelLoader::kv_layout: such as "f16", or a quantizer's build.
  std::string numerics;   ///< BackendRunner::numerics: the backend's, and the plugins' builds.
};

}  // namespace reprise
