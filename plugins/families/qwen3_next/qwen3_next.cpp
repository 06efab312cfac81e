// Qwen3-Next has Qwen3.5's layers. Only the order of a delta net's rows differs.
#include <reprise/family.hpp>

#include "../shared/qwen_layers.hpp"

namespace {

using namespace reprise::sdk;
using namespace reprise::families;

class Qwen3Next : public Family {
 public:
  Qwen3Next() : Family({"qwen3next", "qwen3_next"}) {}

  Manifest manifest() const override {
    return {"qwen3-next", REPRISE_VERSION, "Qwen3-Next and Qwen3-Coder-Next", Stretch::options()};
  }

  Graph describe(Host host, const Checkpoint& checkpoint) const override {
    Decoder model = qwen_decoder(host, checkpoint);
    refuse_variants(checkpoint, {"linear_attention"});
    model.graph().other_parts = {head_layer(model).gguf, "mtp."};
    Value x = model.embed();
    while (model.next_layer()) x = hybrid_layer(model, x);
    return model.finish(x);
  }
};

}  // namespace

REPRISE_PLUGIN(Qwen3Next)
