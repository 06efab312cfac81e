// The blocks that decoder-only transformers share, under their usual names in both formats.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "builder.hpp"
#include "feed_forward.hpp"
#include "rotary.hpp"

namespace reprise::sdk {

struct DecoderOptions {
  std::string folder_scope = "model.";  ///< What starts the tensors' names in a folder.
  double gain_offset = 0;               ///< Added to the gains of norms.
  double rotary_share = 1;              ///< See read_rotary.
  Stretch stretch = {};
  bool experts = false;  ///< Whether the family takes a checkpoint that has them.
  /// Unless empty: how many pairs of a head rotate with each axis of a position, interleaved.
  std::vector<double> axis_pairs = {};
  /// Whether the family builds its own feed-forward blocks, and so takes any activation.
  bool own_activation = false;
  bool windows = false;  ///< Whether the family gives layers their sliding windows.
  Yarn yarn = {};
  std::uint32_t head_size = 0;  ///< Unless 0, it stands for the checkpoint's.
  std::string folder_head = "lm_head.weight";
};

/// Its constructor refuses a checkpoint with an activation other than SiLU, a sliding window or
/// experts, unless the options say that the family deals with them. Any other variant, such as a
/// soft cap or a scaled residual, is for the family to build or to refuse.
class Decoder : public Builder {
 public:
  struct Heads {
    Value queries;
    Value keys;
    Value values;
  };

  explicit Decoder(const Checkpoint& settings, DecoderOptions options = {})
      : Builder(settings),
        options_(std::move(options)),
        layers_(settings.count({"block_count", "num_hidden_layers"})),
        heads_(most_of(kHeads)),
        key_heads_(most_of(kKeyHeads, heads_)),
        head_size_(
            options_.head_size != 0
                ? options_.head_size
                : settings.count({"attention.key_length", "head_dim"},
                                 settings.count({"embedding_length", "hidden_size"}) / heads_)),
        epsilon_(settings.positive({"attention.layer_norm_rms_epsilon", "rms_norm_eps"}, 1e-6)) {
    if (std::uint64_t{std::max(heads_, key_heads_)} * head_size_ > kMaxWidth) {
      settings.refuse(kHeads, "is too large");
    }
    // GGUF counts the layers of a multi-token head among the model's.
    const Name extra{"nextn_predict_layers", ""};
    if (settings.find_number(extra).value_or(0) != 0) {
      if (settings.count(extra) >= layers_) settings.refuse(extra, "leaves no layers");
      layers_ -= settings.count(extra);
    }
    const Rotary rotary =
        read_rotary(settings, head_size_, options_.rotary_share, options_.stretch, options_.yarn);
    graph().trained_context = rotary.context;
    use_rope(rotary);
    refuse_variants();
    graph().attributes["head_size"] = rope_["head_size"];
    enter(top());
  }

  std::uint32_t layers() const { return layers_; }
  /// The one that `next_layer` has moved to.
  std::uint32_t layer() const { return next_layer_ - 1; }
  std::uint32_t heads() const { return heads_; }
  std::uint32_t head_size() const { return head_size_; }
  double epsilon() const { return epsilon_; }
  /// What starts the names of the tensors outside the layers.
  Name top() const { return {"", options_.folder_scope}; }

  /// For a model whose layers differ: the size of heads from now on.
  void use_head_size(std::uint32_t size) { head_size_ = size; }

  /// Likewise the rope, for the present size of heads.
  void use_rope(const Rotary& rotary) {
    rope_ = {{"head_size", {static_cast<double>(head_size_)}}, {"frequencies", rotary.frequencies}};
    if (rotary.gain != 1) rope_["gain"] = {rotary.gain};
    if (options_.axis_pairs.size() < REPRISE_AXES) return;
    for (std::size_t pair = 0; pair < rotary.frequencies.size(); ++pair) {
      const std::size_t axis = pair % REPRISE_AXES;
      const bool is_on_axis = static_cast<double>(pair) < +REPRISE_AXES * options_.axis_pairs[axis];
      rope_["axes"].push_back(is_on_axis ? static_cast<double>(axis) : 0);
    }
  }

  /// Moves to the next layer; false after the last.
  bool next_layer() {
    if (next_layer_ == layers_) {
      enter(top());
      return false;
    }
    enter(top() + Name{"blk.", "layers."} + (std::to_string(next_layer_) + "."),
          static_cast<std::int32_t>(next_layer_));
    heads_ = in_next_layer(kHeads, heads_);
    key_heads_ = in_next_layer(kKeyHeads, key_heads_);
    ++next_layer_;
    return true;
  }

  Value embed() { return append({"embed", {}, {embedding()}}); }

  /// Over the whole row, or over each head if the gain is that short.
  Value norm(Value x, const Name& name) {
    const Value normed = plain_norm(x, name);
    if (options_.gain_offset != 0)
      graph().nodes[normed].attributes["gain_offset"] = {options_.gain_offset};
    return normed;
  }

  /// Without the gain offset.
  Value plain_norm(Value x, const Name& name) {
    return append({"rms_norm", {x}, {weight(name)}, {{"epsilon", {epsilon_}}}});
  }

  /// Without a gain, over each `run` values.
  Value bare_norm(Value x, double run) {
    return append({"rms_norm", {x}, {}, {{"epsilon", {epsilon_}}, {"run", {run}}}});
  }

  /// With a gain as wide as the row, over each `run` values.
  Value grouped_norm(Value x, const Name& name, double run) {
    return append(
        {"rms_norm",
         {x},
         {weight(name)},
         {{"epsilon", {epsilon_}}, {"run", {run}}, {"gain_offset", {options_.gain_offset}}}});
  }

  /// From three matrices, or from one that holds them in that order. A query head may be some
  /// times wider than the others.
  Heads project_heads(Value x, std::uint8_t query_times = 1) {
    const std::uint32_t queries = query_times * heads_ * head_size_;
    const std::uint32_t keys = key_heads_ * head_size_;
    const Name fused{"attn_qkv", "self_attn.qkv_proj"};
    if (has_tensor(fused + ".weight")) {
      const std::uint32_t whole = queries + 2 * keys;
      const Value all = linear(x, fused, whole);
      return {slice(all, whole, 0, queries), slice(all, whole, queries, keys),
              slice(all, whole, queries + keys, keys)};
    }
    return {linear(x, {"attn_q", "self_attn.q_proj"}, queries),
            linear(x, {"attn_k", "self_attn.k_proj"}, keys),
            linear(x, {"attn_v", "self_attn.v_proj"}, keys)};
  }

  /// Rotates queries and keys by their positions, and attends. See graph.h for `adjacent_pairs`.
  Value attend(const Heads& heads, bool adjacent_pairs = false) {
    return append(attention(rotate(heads, adjacent_pairs)));
  }

  /// The parts of `attend`, for a family that changes them. A node is returned to be appended.
  Heads rotate(const Heads& heads, bool adjacent_pairs = false) {
    tap(heads);
    return {append(rope(heads.queries, adjacent_pairs)), append(rope(heads.keys, adjacent_pairs)),
            heads.values};
  }
  Node rope(Value x, bool adjacent_pairs = false) const {
    Node node{"rope", {x}, {}, rope_};
    node.attributes["adjacent"] = {adjacent_pairs ? 1.0 : 0.0};
    return node;
  }
  /// A `window` of 0 is none.
  Node attention(const Heads& heads, std::uint32_t window = 0) const {
    const double size = head_size_;
    Node node{"attention",
              {heads.queries, heads.keys, heads.values},
              {},
              {{"head_size", {size}}, {"scale", {1 / std::sqrt(size)}}}};
    if (window != 0) node.attributes["window"] = {static_cast<double>(window)};
    return node;
  }

  /// Attends with queries and keys as they are, for a layer that has no positional encoding.
  Value attend_without_rope(const Heads& heads) {
    tap(heads);
    return append(attention(heads));
  }

  /// The last norm, and the output head, which may be the embedding table.
  Graph finish(Value x, const Name& last_norm = {"output_norm", "norm"}) {
    logits(norm(x, last_norm));
    return std::move(graph());
  }

  /// The output head alone, for a family that has more to append.
  Value logits(Value hidden) {
    const Name head{"output.weight", options_.folder_head};
    const auto says_tied = [](const Checkpoint& settings) {
      return settings.find_number({"", "tie_word_embeddings"}).value_or(0) != 0;
    };
    const Checkpoint& settings = checkpoint();
    const bool tied = !settings.find_tensor(head) &&
                      (settings.is_gguf() || says_tied(settings) || says_tied(settings.within("")));
    graph().nodes[hidden].name = REPRISE_TAP_HIDDEN;
    return append({"matmul", {hidden}, {tied ? embedding() : settings.tensor(head)}});
  }

 private:
  static inline const Name kHeads{"attention.head_count", "num_attention_heads"};
  static inline const Name kKeyHeads{"attention.head_count_kv", "num_key_value_heads"};

  /// A count of heads may be a list by layer, with 0 for a layer that has no attention.
  std::uint32_t most_of(const Name& name, std::optional<double> fallback = std::nullopt) const {
    const std::vector<double> list = checkpoint().numbers(name);
    if (list.size() < 2) return checkpoint().count(name, fallback);
    const auto is_count = [](double each) {
      return each >= 0 && each <= kMaxWidth && each == std::floor(each);
    };
    if (list.size() < layers_ || !std::ranges::all_of(list, is_count) ||
        std::ranges::max(list) == 0) {
      checkpoint().refuse(name, "must be a count of heads, or one for each layer");
    }
    return static_cast<std::uint32_t>(std::ranges::max(list));
  }

  std::uint32_t in_next_layer(const Name& name, std::uint32_t present) const {
    const std::vector<double> list = checkpoint().numbers(name);
    return list.size() < 2 || list[next_layer_] == 0
               ? present
               : static_cast<std::uint32_t>(list[next_layer_]);
  }

  void tap(const Heads& heads) {
    graph().nodes[heads.queries].name = REPRISE_TAP_QUERIES;
    graph().nodes[heads.keys].name = REPRISE_TAP_KEYS;
  }

  /// These would load, and then give wrong answers.
  void refuse_variants() {
    for (const char* key : {"hidden_act", "hidden_activation"}) {
      const std::string function = checkpoint().find_text({"", key}).value_or("silu");
      if (function == "silu" || function == "swish" || options_.own_activation) continue;
      checkpoint().unsupported({"", key}, function);
    }
    if (!options_.windows) refuse_windows();
    if (!options_.experts) refuse_if_set({"expert_count", "num_local_experts"});
  }

  void refuse_windows() {
    const Name in_use{"attention.sliding_window", "use_sliding_window"};
    refuse_if_set(in_use);
    // Qwen's folders state a window that this setting then turns off.
    if (checkpoint().is_gguf() || checkpoint().find_number(in_use)) return;
    // A window that spans the whole context hides nothing.
    const Name window{"", "sliding_window"};
    if (checkpoint().find_number(window).value_or(0) < graph().trained_context) {
      refuse_if_set(window);
    }
  }

  void refuse_if_set(const Name& name) const {
    const double value = checkpoint().find_number(name).value_or(0);
    if (value != 0) checkpoint().unsupported(name, std::to_string(std::llround(value)));
  }

  Tensor embedding() const {
    return checkpoint().tensor(top() + Name{"token_embd", "embed_tokens"} + ".weight");
  }

  DecoderOptions options_;
  std::uint32_t layers_;
  std::uint32_t heads_;
  std::uint32_t key_heads_;
  std::uint32_t head_size_;
  double epsilon_;
  Attributes rope_;  ///< Those of every rope node.
  std::uint32_t next_layer_ = 0;
};

}  // namespace reprise::sdk
