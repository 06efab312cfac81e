// Llama's folders as another author might describe them: with other nodes for the same results, or
// with one of the usual slips in the second layer.
#include <reprise/decoder.hpp>
#include <reprise/family.hpp>

namespace {

using namespace reprise::sdk;

class Variant : public Family {
 public:
  Variant() : Family({"llama"}) {}

  Manifest manifest() const override {
    return {"variant",
            "1.0",
            "Llama, in other words",
            {{"slip", REPRISE_OPTION_STRING, "none", "no-rope, adjacent or swapped"}}};
  }

  Graph describe(Host host, const Checkpoint& checkpoint) const override {
    Decoder model(checkpoint);
    Value x = model.embed();
    while (model.next_layer()) {
      const std::string slip(model.layer() == 1 ? host.option("slip") : "none");
      const auto heads = model.project_heads(model.norm(x, {"", "input_layernorm"}));
      const Value attended = slip == "no-rope" ? model.attend_without_rope(heads)
                                               : model.attend(heads, slip == "adjacent");
      x = model.add(model.linear(attended, {"", "self_attn.o_proj"}), x);
      const Value normed = model.norm(x, {"", "post_attention_layernorm"});
      Value up = model.linear(normed, {"", "mlp.up_proj"});
      Value gate = model.linear(normed, {"", "mlp.gate_proj"});
      if (slip == "swapped") std::swap(gate, up);
      const Value gated = model.mul(model.mul(gate, model.sigmoid(gate)), up);
      x = model.add(x, model.linear(gated, {"", "mlp.down_proj"}));
    }
    return model.finish(x);
  }
};

}  // namespace

REPRISE_PLUGIN(Variant)
