// Qwen3.5: most layers are gated delta nets, and the others are attention with a gated output.
#include <reprise/family.hpp>

#include "../shared/qwen_layers.hpp"
#include "../shared/qwen_vision.hpp"

namespace {

using namespace reprise::sdk;
using namespace reprise::families;

Graph multi_token_head(Decoder model) {
  const Name own{head_layer(model).gguf + "nextn.", "mtp."};
  const Name projection{"eh_proj", "fc"};
  model.enter(own);
  if (!model.has_tensor(projection + ".weight")) {
    throw Failure(
        "it has no multi-token head, which many conversions leave out; put its mtp-*.gguf file "
        "beside it, or use another drafter",
        REPRISE_UNSUPPORTED);
  }
  const Value token = model.embed();
  const Value hidden = model.input(model.width(token));
  const Value first = model.norm(token, {"enorm", "pre_fc_norm_embedding"});
  const Value second = model.norm(hidden, {"hnorm", "pre_fc_norm_hidden"});
  Value x = model.linear(model.concat(first, second), projection, model.width(token));
  model.enter(head_layer(model), 0);
  x = hybrid_layer(model, x);
  model.enter(own);
  return model.finish(x, {"shared_head_norm", "norm"});
}

class Qwen35 : public Family {
 public:
  Qwen35()
      : Family({"qwen35", "qwen3_5", "qwen3_5_text", "qwen35moe", "qwen3_5_moe",
                "qwen3_5_moe_text"}) {}

  Manifest manifest() const override {
    return {"qwen35", REPRISE_VERSION, "Qwen3.5, dense or a mixture of experts",
            Stretch::options()};
  }

  Graph describe(Host host, const Checkpoint& checkpoint) const override {
    Decoder model = qwen_decoder(host, checkpoint);
    refuse_variants(model.checkpoint(), {"linear_attention"});
    note_other_parts(model, checkpoint);
    Value x = model.embed();
    while (model.next_layer()) x = hybrid_layer(model, x);
    return model.finish(x);
  }

  Graph describe_part(Host host, const Checkpoint& checkpoint,
                      const std::string& part) const override {
    if (part == REPRISE_PART_MTP) return multi_token_head(qwen_decoder(host, checkpoint));
    if (part == REPRISE_PART_VISION) return QwenVision(checkpoint).describe();
    return Family::describe_part(host, checkpoint, part);
  }
};

}  // namespace

REPRISE_PLUGIN(Qwen35)
