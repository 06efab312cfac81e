#include <reprise/family.hpp>

#include "../shared/settings.hpp"

namespace {

using namespace reprise::sdk;

class Qwen3 : public Family {
 public:
  Qwen3() : Family({"qwen3", "qwen3moe", "qwen3_moe"}) {}

  Manifest manifest() const override {
    return {"qwen3", REPRISE_VERSION, "Qwen3, dense or a mixture of experts", Stretch::options()};
  }

  Graph describe(Host host, const Checkpoint& checkpoint) const override {
    const bool experts = checkpoint.architecture().ends_with("moe");
    // Conversion to GGUF drops this setting, which all the published models have.
    const bool normalize = checkpoint.find_number({"expert_weights_norm", "norm_topk_prob"})
                               .value_or(checkpoint.is_gguf() ? 1 : 0) != 0;
    reprise::families::refuse_variants(checkpoint);
    Decoder model(checkpoint, {.stretch = Stretch::from(host), .experts = experts});
    Value x = model.embed();
    while (model.next_layer()) {
      auto heads = model.project_heads(model.norm(x, {"attn_norm", "input_layernorm"}));
      heads.queries = model.norm(heads.queries, {"attn_q_norm", "self_attn.q_norm"});
      heads.keys = model.norm(heads.keys, {"attn_k_norm", "self_attn.k_norm"});
      x = model.add(x, model.linear(model.attend(heads), {"attn_output", "self_attn.o_proj"}));
      const Value normed = model.norm(x, {"ffn_norm", "post_attention_layernorm"});
      x = model.add(x, experts ? mixture_of_experts(model, normed, normalize, false)
                               : feed_forward(model, normed));
    }
    return model.finish(x);
  }
};

}  // namespace

REPRISE_PLUGIN(Qwen3)
