// A model family: Mistral's Hugging Face folders, for the models that have no sliding window.
#include <reprise/decoder.hpp>
#include <reprise/family.hpp>

using namespace reprise::sdk;

class Mistral : public Family {
 public:
  Mistral() : Family({"mistral"}) {}

  Manifest manifest() const override { return {"mistral", "1.0", "Mistral, without a window"}; }

  Graph describe(Host /*host*/, const Checkpoint& checkpoint) const override {
    Decoder model(checkpoint);
    Value x = model.embed();
    while (model.next_layer()) {
      // A name has two spellings: GGUF's, and that of a folder.
      const auto heads = model.project_heads(model.norm(x, {"attn_norm", "input_layernorm"}));
      x = model.add(x, model.linear(model.attend(heads), {"attn_output", "self_attn.o_proj"}));
      const Value normed = model.norm(x, {"ffn_norm", "post_attention_layernorm"});
      x = model.add(x, feed_forward(model, normed));
    }
    return model.finish(x);
  }
};

REPRISE_PLUGIN(Mistral)
