#include "cuda.hpp"

#include "../ggml/backend.hpp"

namespace reprise::cuda {

struct Backend : ggml::Backend {
  Backend() : ggml::Backend(kKind) {}
};

}  // namespace reprise::cuda

REPRISE_PLUGIN(reprise::cuda::Backend)
