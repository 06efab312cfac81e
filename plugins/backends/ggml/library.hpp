// Finds and opens ggml's libraries.
#pragma once

#include "api.hpp"
#include "kind.hpp"

namespace reprise::ggml {

struct Library {
  ggml_backend_reg_t registry;
  std::vector<Card> cards;  ///< As they were at first, so that plans do not change.
  /// CUDA keeps a thread's last error until this is called, and ggml would meet it again. May be
  /// null.
  int (*clear_error)();
};

/// Main thread. Opens ggml's backend `name`, once and for good; the first call fills in api.hpp.
/// Throws with REPRISE_UNSUPPORTED if `folder` lacks it, or holds another version of ggml.
const Library& open_library(const std::string& name, const std::string& folder);

}  // namespace reprise::ggml
