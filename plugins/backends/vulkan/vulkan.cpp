#include "vulkan.hpp"

#include "../ggml/backend.hpp"

namespace reprise::vulkan {

struct Backend : ggml::Backend {
  Backend() : ggml::Backend(kKind) {}
};

}  // namespace reprise::vulkan

REPRISE_PLUGIN(reprise::vulkan::Backend)
