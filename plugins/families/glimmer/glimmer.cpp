// Muse Glimmer: layers with a window have rope, and the others no positions at all. Several of its
// norms have no gain, so no tensor shows that they are there.
#include <reprise/family.hpp>

#include "../shared/settings.hpp"

namespace {

using namespace reprise::sdk;
using namespace reprise::families;

bool has_rope(const Decoder& model, bool slides) {
  const Checkpoint& settings = model.checkpoint();
  const Name name{"", "layer_rope_theta"};
  const std::vector<double> bases = settings.numbers(name);
  if (bases.empty()) return slides;
  if (bases.size() < model.layers()) settings.refuse(name, "must name every layer");
  const double base = bases[model.layer()];
  if (base != 0 && base != settings.positive({"", "rope_parameters.rope_theta"}, base))
    settings.unsupported(name, std::to_string(base));
  return base != 0;
}

Value gated_attention(Decoder& model, Value x) {
  const Checkpoint& settings = model.checkpoint();
  const Value gate = model.linear(x, {"attn_gate", "self_attn.gate_proj"});
  auto heads = model.project_heads(x);
  if (settings.is_gguf()) {
    // Conversion puts the queries' factor into a gain.
    heads.queries = model.norm(heads.queries, {"attn_q_norm", ""});
    heads.keys = model.norm(heads.keys, {"attn_k_norm", ""});
  } else {
    heads.queries = model.scale(model.bare_norm(heads.queries, model.head_size()),
                                settings.positive({"", "qk_scale_factor"}, 3.87));
    heads.keys = model.bare_norm(heads.keys, model.head_size());
  }
  const std::uint32_t window = window_of_layer(model, 4);
  if (has_rope(model, window != 0)) heads = model.rotate(heads, settings.is_gguf());
  const Value gated =
      model.append({"sigmoid_gate", {gate, model.append(model.attention(heads, window))}});
  return model.linear(gated, {"attn_output", "self_attn.o_proj"});
}

/// The norm after a block has an epsilon of its own.
Value add_normed(Decoder& model, Value x, Value output, const Name& name) {
  const Value normed = model.norm(output, name);
  model.graph().nodes[normed].attributes["epsilon"] = {
      model.checkpoint().positive({"", "post_norm_eps"}, 1e-8)};
  return model.add(x, normed);
}

class Glimmer : public Family {
 public:
  Glimmer() : Family({"muse-glimmer", "muse_glimmer", "muse_glimmer_text"}) {}

  Manifest manifest() const override {
    return {"glimmer", REPRISE_VERSION, "Muse Glimmer, for text"};
  }

  Graph describe(Host /*host*/, const Checkpoint& checkpoint) const override {
    auto [settings, options] = TextModel(checkpoint);
    refuse_variants(settings,
                    {"sliding_attention", "final_logit_softcapping", "output_multiplier"});
    options.gain_offset = settings.is_gguf() ? 0 : 1;
    options.windows = true;
    Decoder model(settings, std::move(options));
    model.graph().other_parts = {"model.vision_"};
    Value x = model.embed();
    x = model.bare_norm(x, model.width(x));
    while (model.next_layer()) {
      const Value attended =
          gated_attention(model, model.norm(x, {"attn_norm", "input_layernorm"}));
      x = add_normed(model, x, attended, {"post_attention_norm", "post_attention_layernorm"});
      const Value fed =
          feed_forward(model, model.norm(x, {"ffn_norm", "pre_feedforward_layernorm"}));
      x = add_normed(model, x, fed, {"post_ffw_norm", "post_feedforward_layernorm"});
    }
    // The logits' factor costs less before the output head than after it.
    x = model.scale(model.plain_norm(x, {"output_norm", "norm"}),
                    settings.positive({"logit_scale", "output_multiplier"}));
    return finish_capped(model, model.logits(x));
  }
};

}  // namespace

REPRISE_PLUGIN(Glimmer)
