// Finds and opens ggml's libraries.
#pragma once

#include <functional>

#include "api.hpp"
#include "kind.hpp"

namespace reprise::ggml {

struct Library {
  ggml_backend_reg_t registry;
  std::vector<Card> cards;  ///< As they were at first, so that plans do not change.
};

/// Main thread. Opens ggml's backend `name`, once and for good; the first call fills in api.hpp.
/// Throws with REPRISE_UNSUPPORTED if `folder` lacks it, or holds another version of ggml.
const Library& open_library(const std::string& name, const std::string& folder);

/// Main thread. The first sink stays. It is called from any thread, with a line at a time.
void set_message_sink(std::function<void(bool is_error, const std::string& line)> sink);

}  // namespace reprise::ggml
