// gpt-oss: every other layer has a window, every head a sink, and every matrix a bias. Where a
// thing has a second name, that is Ollama's.
#include <reprise/family.hpp>

#include "../shared/settings.hpp"

namespace {

using namespace reprise::sdk;
using namespace reprise::families;

/// (up + 1) * gate * sigmoid(1.702 * gate), within limits.
Value clamped_gating(Builder& model, Value gate, Value up) {
  const double limit = model.checkpoint().positive({"", "swiglu_limit"}, 7);
  gate = model.append({"clamp", {gate}, {}, {{"high", {limit}}}});
  up = model.append({"clamp", {up}, {}, {{"low", {-limit}}, {"high", {limit}}}});
  gate = model.append({"sigmoid_gate", {model.scale(gate, 1.702), gate}});
  return model.mul(gate, model.append({"scale", {up}, {}, {{"offset", {1}}}}));
}

Value biased_experts(Decoder& model, Value x) {
  const Value route =
      model.append(experts::route(model, model.linear(x, {"ffn_gate_inp", "mlp.router"}), true));
  const auto name = [](const std::string& kind) {
    return Name{"ffn_" + kind + "_exps", "mlp.experts." + kind + "_proj"};
  };
  const auto product = [&](Value input, const char* kind) {
    Tensor matrices = model.tensor(name(kind) + Name{".weight", ""});
    // A folder has them the other way round, unless they are in MXFP4.
    if (!model.checkpoint().is_gguf() && matrices.type().is_float())
      matrices = model.own(transpose(matrices));
    return model.append({"indexed_matmul", {input, route}, {matrices}});
  };
  const auto biased = [&](Value products, const char* kind) {
    return model.add(products, model.append({"indexed_rows",
                                             {route},
                                             {model.tensor(name(kind) + Name{".bias", "_bias"})}}));
  };
  Value gate = 0;
  Value up = 0;
  if (model.checkpoint().is_gguf()) {
    gate = product(x, "gate");
    up = biased(product(x, "up"), "up");
    gate = biased(gate, "gate");
  } else {
    const Value both = biased(product(x, "gate_up"), "gate_up");
    gate = model.slice(both, 2, 0, 1);
    up = model.slice(both, 2, 1, 1);
  }
  return model.append(
      {"mix", {biased(product(clamped_gating(model, gate, up), "down"), "down"), route}});
}

class GptOss : public Family {
 public:
  GptOss() : Family({"gpt-oss", "gpt_oss", "gptoss"}) {}

  Manifest manifest() const override { return {"gpt-oss", REPRISE_VERSION, "gpt-oss"}; }

  Graph describe(Host /*host*/, const Checkpoint& checkpoint) const override {
    refuse_variants(checkpoint, {"sliding_attention"});
    // Most GGUF files are older than the setting, and the published models do not truncate.
    Decoder model(checkpoint, {.experts = true,
                               .windows = true,
                               .yarn = {.truncates = !checkpoint.is_gguf(), .is_implied = true}});
    Value x = model.embed();
    while (model.next_layer()) {
      const auto heads = model.project_heads(model.norm(x, {"attn_norm", "input_layernorm"}));
      Node attention = model.attention(model.rotate(heads), window_of_layer(model, 2));
      attention.weights = {
          model.tensor(model.either({"attn_sinks.weight", "self_attn.sinks"}, "attn_sinks"))};
      attention.attributes["sinks"] = {1};
      x = model.add(x, model.linear(model.append(std::move(attention)),
                                    model.either({"attn_output", "self_attn.o_proj"}, "attn_out")));
      x = model.add(
          x,
          biased_experts(
              model, model.norm(x, model.either({"post_attention_norm", "post_attention_layernorm"},
                                                "ffn_norm"))));
    }
    return model.finish(x);
  }
};

}  // namespace

REPRISE_PLUGIN(GptOss)
