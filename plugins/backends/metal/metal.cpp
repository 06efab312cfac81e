#include "metal.hpp"

#include "../ggml/backend.hpp"

namespace reprise::metal {

struct Backend : ggml::Backend {
  Backend() : ggml::Backend(kKind) {}
};

}  // namespace reprise::metal

REPRISE_PLUGIN(reprise::metal::Backend)
