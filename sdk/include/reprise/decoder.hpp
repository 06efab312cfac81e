// The blocks that decoder-only transformers share, under their usual names in both formats.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "checkpoint.hpp"
#include "ops.hpp"
#include "rotary.hpp"

namespace reprise::sdk {

struct DecoderOptions {
  std::string folder_scope = "model.";  ///< What starts the tensors' names in a folder.
  double gain_offset = 0;               ///< Added to the gains of norms.
  double rotary_share = 1;              ///< See rotary_frequencies.
};

/// Builds a graph block by block. Tensors are named without ".weight", within the current layer.
class Decoder {
 public:
  struct Heads {
    Value queries;
    Value keys;
    Value values;
  };

  explicit Decoder(const Checkpoint& checkpoint, DecoderOptions options = {})
      : checkpoint_(checkpoint),
        options_(std::move(options)),
        layers_(checkpoint.count({"block_count", "num_hidden_layers"})),
        heads_(checkpoint.count({"attention.head_count", "num_attention_heads"})),
        key_heads_(checkpoint.count({"attention.head_count_kv", "num_key_value_heads"}, heads_)),
        head_size_(
            checkpoint.count({"attention.key_length", "head_dim"},
                             checkpoint.count({"embedding_length", "hidden_size"}) / heads_)),
        epsilon_(checkpoint.positive({"attention.layer_norm_rms_epsilon", "rms_norm_eps"}, 1e-6)) {
    if (std::uint64_t{std::max(heads_, key_heads_)} * head_size_ > kMaxWidth) {
      checkpoint.refuse({"attention.head_count", "num_attention_heads"}, "is too large");
    }
    refuse_variants();
    // GGUF counts the layers of a multi-token head among the model's.
    const Name extra{"nextn_predict_layers", ""};
    if (checkpoint.find_number(extra).value_or(0) != 0) {
      if (checkpoint.count(extra) >= layers_) checkpoint.refuse(extra, "leaves no layers");
      layers_ -= checkpoint.count(extra);
    }
    frequencies_ = rotary_frequencies(checkpoint, head_size_, options_.rotary_share);
    graph_.trained_context = checkpoint.count({"context_length", "max_position_embeddings"});
  }

  std::uint32_t head_size() const { return head_size_; }

  /// These two take a tensor's whole name within the layer.
  Tensor tensor(const Name& name) const { return checkpoint_.tensor(scope() + name); }
  bool has_tensor(const Name& name) const {
    return checkpoint_.find_tensor(scope() + name).has_value();
  }

  /// Moves to the next layer; false after the last.
  bool next_layer() {
    layer_ = layer_ + 1 < static_cast<std::int32_t>(layers_) ? layer_ + 1 : -1;
    return layer_ >= 0;
  }

  Value append(Node node) {
    node.layer = layer_;
    return sdk::append(graph_, std::move(node));
  }

  Value embed() { return append({"embed", {}, {embedding()}}); }

  Value add(Value a, Value b) { return append({"add", {a, b}}); }

  /// Over the whole row, or over each head if the gain is that short.
  Value norm(Value x, const Name& name) {
    const Value normed = plain_norm(x, name);
    if (options_.gain_offset != 0)
      graph_.nodes[normed].attributes["gain_offset"] = {options_.gain_offset};
    return normed;
  }

  /// Without the gain offset.
  Value plain_norm(Value x, const Name& name) {
    return append({"rms_norm", {x}, {weight(name)}, {{"epsilon", {epsilon_}}}});
  }

  /// With a bias, if the checkpoint has one. `rows`, unless 0, is the width that it must give.
  Value linear(Value x, const Name& name, std::uint64_t rows = 0) {
    Node node{"matmul", {x}, {weight(name)}};
    if (rows != 0) ops::require_shape(node, node.weights[0], {rows, graph_.nodes[x].width});
    if (const auto bias = checkpoint_.find_tensor(scope() + name + ".bias")) {
      node.weights.push_back(*bias);
    }
    return append(std::move(node));
  }

  Value slice(Value x, double stride, double offset, double count) {
    return append(
        {"slice", {x}, {}, {{"stride", {stride}}, {"offset", {offset}}, {"count", {count}}}});
  }

  /// From three matrices, or from one that holds them in that order. A query head may be some
  /// times wider than the others.
  Heads project_heads(Value x, std::uint8_t query_times = 1) {
    const std::uint32_t queries = query_times * heads_ * head_size_;
    const std::uint32_t keys = key_heads_ * head_size_;
    const Name fused{"attn_qkv", "self_attn.qkv_proj"};
    if (has_tensor(fused + ".weight")) {
      const std::uint32_t width = queries + 2 * keys;
      const Value all = linear(x, fused, width);
      return {slice(all, width, 0, queries), slice(all, width, queries, keys),
              slice(all, width, queries + keys, keys)};
    }
    return {linear(x, {"attn_q", "self_attn.q_proj"}, queries),
            linear(x, {"attn_k", "self_attn.k_proj"}, keys),
            linear(x, {"attn_v", "self_attn.v_proj"}, keys)};
  }

  /// Turns queries and keys by their positions, and attends. See graph.h for `adjacent_pairs`.
  Value attend(const Heads& heads, bool adjacent_pairs = false) {
    graph_.nodes[heads.queries].name = REPRISE_TAP_QUERIES;
    graph_.nodes[heads.keys].name = REPRISE_TAP_KEYS;
    const double size = head_size_;
    const auto rope = [&](Value x) {
      return append({"rope",
                     {x},
                     {},
                     {{"head_size", {size}},
                      {"frequencies", frequencies_},
                      {"adjacent", {adjacent_pairs ? 1.0 : 0.0}}}});
    };
    return append({"attention",
                   {rope(heads.queries), rope(heads.keys), heads.values},
                   {},
                   {{"head_size", {size}}, {"scale", {1 / std::sqrt(size)}}}});
  }

  Value feed_forward(Value x) {
    const Value gate = linear(x, {"ffn_gate", "mlp.gate_proj"});
    const Value up = linear(x, {"ffn_up", "mlp.up_proj"});
    return linear(append({"swiglu", {gate, up}}), {"ffn_down", "mlp.down_proj"});
  }

  /// The last norm and the output head, which may be the embedding table.
  Graph finish(Value x) {
    const Name head{"output.weight", "lm_head.weight"};
    const auto says_tied = [](const Checkpoint& settings) {
      return settings.find_number({"", "tie_word_embeddings"}).value_or(0) != 0;
    };
    const bool tied =
        !checkpoint_.find_tensor(head) &&
        (checkpoint_.is_gguf() || says_tied(checkpoint_) || says_tied(checkpoint_.within("")));
    const Value hidden = norm(x, {"output_norm", "norm"});
    graph_.nodes[hidden].name = REPRISE_TAP_HIDDEN;
    append({"matmul", {hidden}, {tied ? embedding() : checkpoint_.tensor(head)}});
    return std::move(graph_);
  }

 private:
  /// These would load, and then give wrong answers.
  void refuse_variants() const {
    const Name activation{"", "hidden_act"};
    const std::string function = checkpoint_.find_text(activation).value_or("silu");
    if (function != "silu" && function != "swish") checkpoint_.unsupported(activation, function);
    for (const Name& name : {Name{"attention.sliding_window", "use_sliding_window"},
                             Name{"expert_count", "num_local_experts"}}) {
      const double value = checkpoint_.find_number(name).value_or(0);
      if (value != 0) checkpoint_.unsupported(name, std::to_string(std::llround(value)));
    }
  }

  Name scope() const {
    if (layer_ < 0) return {"", options_.folder_scope};
    return Name{"blk.", options_.folder_scope + "layers."} + (std::to_string(layer_) + ".");
  }
  Tensor weight(const Name& name) const { return tensor(name + ".weight"); }
  Tensor embedding() const { return weight({"token_embd", "embed_tokens"}); }

  Checkpoint checkpoint_;
  DecoderOptions options_;
  std::uint32_t layers_;
  std::uint32_t heads_;
  std::uint32_t key_heads_;
  std::uint32_t head_size_;
  double epsilon_;
  std::vector<double> frequencies_;
  std::int32_t layer_ = -1;
  Graph graph_;
};

}  // namespace reprise::sdk
