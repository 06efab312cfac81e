// Qwen3.5: most layers are gated delta nets, and the others are attention with a gated output.
#include <reprise/image_processor.h>

#include <reprise/decoder.hpp>
#include <reprise/family.hpp>

#include "vision.hpp"

namespace {

using namespace reprise::sdk;

/// GGUF holds -exp(A_log) under this name.
const Name kDecayRates{"ssm_a", "linear_attn.A_log"};
const Name kFilter{"ssm_conv1d.weight", "linear_attn.conv1d.weight"};

class DeltaNet {
 public:
  DeltaNet(const Checkpoint& checkpoint, Decoder& model)
      : model_(model),
        is_gguf_(checkpoint.is_gguf()),
        key_size_(checkpoint.count({"ssm.state_size", "linear_key_head_dim"})),
        keys_(key_size_ * checkpoint.count({"ssm.group_count", "linear_num_key_heads"})),
        value_heads_(checkpoint.count({"ssm.time_step_rank", "linear_num_value_heads"})),
        values_(checkpoint.count({"ssm.inner_size", "linear_value_head_dim"}) *
                (is_gguf_ ? 1 : value_heads_)) {}

  Value operator()(Value x) const {
    const double mixed_width = 2 * keys_ + values_;
    const auto [mixed, gate] =
        project(x, "attn_qkv_gate", {{"attn_qkv", "linear_attn.in_proj_qkv"}, mixed_width},
                {{"attn_gate", "linear_attn.in_proj_z"}, values_});
    const auto [b, a] =
        project(x, "ssm_beta_alpha", {{"ssm_beta", "linear_attn.in_proj_b"}, value_heads_},
                {{"ssm_alpha", "linear_attn.in_proj_a"}, value_heads_});
    const Value qkv = model_.append({"convolution", {mixed}, {model_.tensor(kFilter)}});
    // Conversion to GGUF also reorders the value heads, so that neighbours use different key heads.
    const Value read = model_.append(
        {"gated_delta",
         {model_.slice(qkv, mixed_width, 0, keys_), model_.slice(qkv, mixed_width, keys_, keys_),
          model_.slice(qkv, mixed_width, 2 * keys_, values_), a, b},
         {model_.tensor(kDecayRates), model_.tensor({"ssm_dt.bias", "linear_attn.dt_bias"})},
         {{"head_size", {key_size_}},
          {"log_rates", {is_gguf_ ? 0.0 : 1.0}},
          {"interleaved", {is_gguf_ ? 1.0 : 0.0}}}});
    const Value normed = model_.plain_norm(read, {"ssm_norm", "linear_attn.norm"});
    return model_.linear(model_.append({"swiglu", {gate, normed}}),
                         {"ssm_out", "linear_attn.out_proj"});
  }

 private:
  struct Part {
    Name name;
    double width;
  };

  /// From two matrices, or from one that GGUF holds them in.
  std::pair<Value, Value> project(Value x, const char* fused_name, const Part& first,
                                  const Part& second) const {
    const Name fused{fused_name, ""};
    if (!is_gguf_ || !model_.has_tensor(fused + ".weight")) {
      return {model_.linear(x, first.name, first.width),
              model_.linear(x, second.name, second.width)};
    }
    const double width = first.width + second.width;
    const Value both = model_.linear(x, fused, width);
    return {model_.slice(both, width, 0, first.width),
            model_.slice(both, width, first.width, second.width)};
  }

  Decoder& model_;
  bool is_gguf_;
  double key_size_;
  double keys_;
  double value_heads_;
  double values_;
};

/// Each query head is followed by its gate.
Value gated_attention(Decoder& model, Value x) {
  const double size = model.head_size();
  auto heads = model.project_heads(x, 2);
  const Value gate = model.slice(heads.queries, 2 * size, size, size);
  heads.queries = model.norm(model.slice(heads.queries, 2 * size, 0, size),
                             {"attn_q_norm", "self_attn.q_norm"});
  heads.keys = model.norm(heads.keys, {"attn_k_norm", "self_attn.k_norm"});
  const Value gated = model.append({"sigmoid_gate", {gate, model.attend(heads)}});
  return model.linear(gated, {"attn_output", "self_attn.o_proj"});
}

bool has_experts(const Checkpoint& checkpoint) {
  return checkpoint.architecture().find("moe") != std::string::npos;
}

Decoder text_decoder(Host host, const Checkpoint& whole) {
  const bool has_vision = !whole.is_gguf() && !whole.architecture().ends_with("_text");
  const Checkpoint checkpoint = has_vision ? whole.within("text_config.") : whole;
  std::vector<double> axis_pairs =
      checkpoint.numbers({"rope.dimension_sections", "rope_parameters.mrope_section"});
  if (axis_pairs.empty()) axis_pairs = {11, 11, 10};
  return Decoder(checkpoint, {.folder_scope = has_vision ? "model.language_model." : "model.",
                              .gain_offset = checkpoint.is_gguf() ? 0.0 : 1.0,
                              .rotary_share = 0.25,
                              .stretch = Stretch::from(host),
                              .experts = has_experts(whole),
                              .axis_pairs = std::move(axis_pairs)});
}

Value layer(Decoder& model, Value x) {
  Value normed = model.norm(x, {"attn_norm", "input_layernorm"});
  // Two signs, so that a layer which lacks one of them is refused for that tensor.
  const bool recurrent = model.has_tensor(kDecayRates) || model.has_tensor(kFilter);
  x = model.add(
      x, recurrent ? DeltaNet(model.checkpoint(), model)(normed) : gated_attention(model, normed));
  normed = model.norm(x, {"post_attention_norm", "post_attention_layernorm"});
  return model.add(x, has_experts(model.checkpoint())
                          ? mixture_of_experts(model, normed, true, true)
                          : feed_forward(model, normed));
}

/// GGUF holds the multi-token head as one more layer.
Name head_layer(const Decoder& model) {
  return {"blk." + std::to_string(model.layers()) + ".", "mtp.layers.0."};
}

Graph multi_token_head(Decoder model) {
  const Name own{head_layer(model).gguf + "nextn.", "mtp."};
  const Name projection{"eh_proj", "fc"};
  model.enter(own);
  if (!model.has_tensor(projection + ".weight")) {
    throw Failure(
        "it has no multi-token head, which many conversions leave out; use a copy of the model "
        "that has one, or another drafter",
        REPRISE_UNSUPPORTED);
  }
  const Value token = model.embed();
  const Value hidden = model.input(model.width(token));
  const Value first = model.norm(token, {"enorm", "pre_fc_norm_embedding"});
  const Value second = model.norm(hidden, {"hnorm", "pre_fc_norm_hidden"});
  Value x = model.linear(model.concat(first, second), projection, model.width(token));
  model.enter(head_layer(model), 0);
  x = layer(model, x);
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
    Decoder model = text_decoder(host, checkpoint);
    model.graph().other_parts = {head_layer(model).gguf, "mtp.", "model.visual."};
    if (const auto token = checkpoint.find_token({"<|image_pad|>", "image_token_id"})) {
      model.graph().attributes[REPRISE_PICTURE_TOKEN] = {*token};
    }
    Value x = model.embed();
    while (model.next_layer()) x = layer(model, x);
    return model.finish(x);
  }

  Graph describe_part(Host host, const Checkpoint& checkpoint,
                      const std::string& part) const override {
    if (part == REPRISE_PART_MTP) return multi_token_head(text_decoder(host, checkpoint));
    if (part == REPRISE_PART_VISION) return reprise::qwen35::VisionEncoder(checkpoint).describe();
    return Family::describe_part(host, checkpoint, part);
  }
};

}  // namespace

REPRISE_PLUGIN(Qwen35)
