#include <reprise/decoder.hpp>
#include <reprise/family.hpp>

namespace {

using namespace reprise::sdk;

/// Qwen2 is Llama with biases, and `linear` takes a bias wherever there is one.
class Llama : public Family {
 public:
  Llama() : Family({"llama", "qwen2"}) {}

  Manifest manifest() const override {
    return {"llama", REPRISE_VERSION, "Llama 3, SmolLM2, Qwen2.5 and models of their shape"};
  }

  Graph describe(Host /*host*/, const Checkpoint& checkpoint) const override {
    // Conversion to GGUF reorders Llama's query and key rows, but not Qwen2's.
    const bool adjacent_pairs = checkpoint.is_gguf() && checkpoint.architecture() == "llama";
    Decoder model(checkpoint);
    Value x = model.embed();
    while (model.next_layer()) {
      const auto heads = model.project_heads(model.norm(x, {"attn_norm", "input_layernorm"}));
      const Value attended = model.attend(heads, adjacent_pairs);
      x = model.add(x, model.linear(attended, {"attn_output", "self_attn.o_proj"}));
      x = model.add(x,
                    feed_forward(model, model.norm(x, {"ffn_norm", "post_attention_layernorm"})));
    }
    return model.finish(x);
  }
};

}  // namespace

REPRISE_PLUGIN(Llama)
