#include <reprise/decoder.hpp>
#include <reprise/family.hpp>

namespace {

using namespace reprise::sdk;

class Qwen3 : public Family {
 public:
  Qwen3() : Family({"qwen3"}) {}

  Manifest manifest() const override { return {"qwen3", REPRISE_VERSION, "Dense Qwen3 models"}; }

  Graph describe(Host /*host*/, const Checkpoint& checkpoint) const override {
    Decoder model(checkpoint);
    Value x = model.embed();
    while (model.next_layer()) {
      auto heads = model.project_heads(model.norm(x, {"attn_norm", "input_layernorm"}));
      heads.queries = model.norm(heads.queries, {"attn_q_norm", "self_attn.q_norm"});
      heads.keys = model.norm(heads.keys, {"attn_k_norm", "self_attn.k_norm"});
      x = model.add(x, model.linear(model.attend(heads), {"attn_output", "self_attn.o_proj"}));
      x = model.add(x, model.feed_forward(model.norm(x, {"ffn_norm", "post_attention_layernorm"})));
    }
    return model.finish(x);
  }
};

}  // namespace

REPRISE_PLUGIN(Qwen3)
