#pragma once

#include <string>

#include "core/lib/base/key.hpp"

namespace reprise {

/// All that cached state depends on, beside its tokens. The root key covers the last three.
struct ModelIdentity {
  std::string name;       ///< For people.
  Key weights{};          ///< The tensors' content, the types they are held in, and the graph.
  std::string kv_layout;  ///< Such as "f16".
  std::string numerics;   ///< The backend's.
};

}  // namespace reprise
