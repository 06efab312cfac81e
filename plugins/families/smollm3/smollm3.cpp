#include <reprise/family.hpp>

#include "../shared/settings.hpp"

namespace {

using namespace reprise::sdk;

/// Whether each layer has rope. A GGUF file says nothing of it, and means all but every fourth.
std::vector<bool> layers_with_rope(const Checkpoint& checkpoint, std::uint32_t layers) {
  // In spite of its name, this list has 1 for a layer with rope.
  const Name list{"", "no_rope_layers"};
  const std::vector<double> listed = checkpoint.numbers(list);
  if (!listed.empty() && listed.size() < layers) checkpoint.refuse(list, "lacks some layers");
  const std::uint32_t interval = checkpoint.count({"", "no_rope_layer_interval"}, 4);
  std::vector<bool> with_rope(layers);
  for (std::uint32_t layer = 0; layer < layers; ++layer) {
    with_rope[layer] = listed.empty() ? (layer + 1) % interval != 0 : listed[layer] != 0;
  }
  return with_rope;
}

/// Llama, with some layers that have no positional encoding.
class SmolLm3 : public Family {
 public:
  SmolLm3() : Family({"smollm3"}) {}

  Manifest manifest() const override {
    return {"smollm3", REPRISE_VERSION, "SmolLM3", Stretch::options()};
  }

  Graph describe(Host host, const Checkpoint& checkpoint) const override {
    // Conversion to GGUF reorders the query and key rows, as it does Llama's.
    const bool adjacent_pairs = checkpoint.is_gguf();
    reprise::families::refuse_variants(checkpoint);
    Decoder model(checkpoint, {.stretch = Stretch::from(host)});
    const std::vector<bool> with_rope = layers_with_rope(checkpoint, model.layers());
    Value x = model.embed();
    for (std::size_t layer = 0; model.next_layer(); ++layer) {
      const auto heads = model.project_heads(model.norm(x, {"attn_norm", "input_layernorm"}));
      const Value attended =
          with_rope[layer] ? model.attend(heads, adjacent_pairs) : model.attend_without_rope(heads);
      x = model.add(x, model.linear(attended, {"attn_output", "self_attn.o_proj"}));
      x = model.add(x,
                    feed_forward(model, model.norm(x, {"ffn_norm", "post_attention_layernorm"})));
    }
    return model.finish(x);
  }
};

}  // namespace

REPRISE_PLUGIN(SmolLm3)
