// Qwen4: Qwen3.5's blocks on several residual streams, with sparse attention and an n-gram table.
#include <reprise/family.hpp>

#include "../shared/qwen_layers.hpp"
#include "../shared/qwen_vision.hpp"
#include "ngrams.hpp"

namespace {

using namespace reprise::sdk;
using namespace reprise::families;

/// The residual streams, side by side in one row.
class Streams {
 public:
  Streams(Decoder& model, Value embedding)
      : model_(model),
        count_(model.checkpoint().count({"hyper_connection.count", "hc_count"}, 4)),
        width_(model.width(embedding)),
        all_(model.repeat(embedding, count_)) {}

  Value all() const { return all_; }
  void add(Value to_each) { all_ = model_.add(all_, to_each); }

  /// Gives a block its input, and adds its output to each stream by that stream's share.
  template <class Block>
  void pass(const Name& scope, Block block) {
    const Value normed = norm(scope);
    const Name down = scope + Name{"down", "input_mix_weight_down"};
    const double rank = model_.weight(scope + kUp).columns();
    const auto [low, share] =
        project_pair(model_, normed, {scope.gguf + "down_inject", ""}, {down, rank},
                     {scope + Name{"inject", "block_inject_weight"}, count_});
    const Value output = block(mix(scope, normed, low));
    const Value shares = model_.scale(model_.sigmoid(model_.scale(share, 1 / count_)), 2);
    add(model_.mul(shares, model_.repeat(output, count_)));
  }

  /// What the output head takes.
  Value read(const Name& scope) {
    const Value normed = norm(scope);
    return mix(scope, normed, model_.linear(normed, scope + Name{"down", "input_mix_weight_down"}));
  }

 private:
  static inline const Name kUp{"up", "input_mix_weight_up"};

  Value norm(const Name& scope) {
    return model_.grouped_norm(all_, scope + Name{"norm", "hc_norm"}, width_);
  }

  Value mix(const Name& scope, Value normed, Value low) {
    low = model_.scale(low, 1 / count_);
    const Value gate = model_.linear(model_.append({"sigmoid_gate", {low, low}}), scope + kUp);
    return model_.mean(model_.append({"sigmoid_gate", {gate, normed}}), count_);
  }

  Decoder& model_;
  double count_;
  double width_;
  Value all_;
};

/// Selects the blocks of tokens that a layer attends to.
class Indexer {
 public:
  explicit Indexer(Decoder& model)
      : model_(model),
        heads_(model.checkpoint().count({"attention.indexer.head_count", "indexer_n_heads"})),
        size_(model.checkpoint().count({"attention.indexer.key_length", "indexer_head_dim"})),
        block_(block_size(model.checkpoint())),
        first_position_(model.slice(model.recent(model.append({"position"}), block_),
                                    block_ * +REPRISE_AXES, 0, REPRISE_AXES)) {}

  Value operator()(Value x) const {
    const auto [queries, key] =
        project_pair(model_, x, {"", "self_attn.indexer.index_qk_proj"},
                     {{"indexer.q_proj", "self_attn.indexer.index_qk_proj"}, heads_ * size_},
                     {{"indexer.k_proj", ""}, size_});
    // At a block's last token, this is the mean over the block.
    const Value pooled = model_.mean(model_.recent(key, block_), block_);
    Node block_key = rope(model_.norm(pooled, {"indexer.k_norm", "self_attn.indexer.k_layernorm"}));
    block_key.inputs.push_back(first_position_);
    block_key.attributes["placed"] = {1};
    const Node query =
        rope(model_.norm(queries, {"indexer.q_norm", "self_attn.indexer.q_layernorm"}));
    const double budget = model_.checkpoint().count({"attention.indexer.top_k", "indexer_budget"});
    return model_.append({"select",
                          {model_.append(query), model_.append(block_key)},
                          {},
                          {{"block", {block_}}, {"count", {std::floor(budget / block_)}}}});
  }

 private:
  /// GGUF has a list by layer, with 0 for the delta nets. The converter writes only zeros beside a
  /// transformers that renames the kinds of layer; the published models all have blocks of 4.
  static double block_size(const Checkpoint& settings) {
    const Name name{"attention.compress_ratios", "indexer_compress_ratio"};
    std::vector<double> sizes = settings.numbers(name);
    std::erase(sizes, 0);
    if (sizes.empty()) return settings.is_gguf() ? 4 : settings.count(name);
    if (std::ranges::min(sizes) != std::ranges::max(sizes))
      settings.unsupported(name, "several sizes");
    return sizes[0];
  }

  Node rope(Value x) const {
    Node node = model_.rope(x);
    node.attributes["head_size"] = {size_};
    return node;
  }

  Decoder& model_;
  double heads_;
  double size_;
  double block_;
  Value first_position_;  ///< That of the block which would end at this token.
};

/// The op that gates a delta net's output. GGUF does not say, and the published models agree.
const char* delta_gating(const Checkpoint& settings) {
  const Name name{"", "output_gate_type"};
  const std::string kind =
      settings.find_text(name).value_or(settings.is_gguf() ? "sigmoid" : "silu");
  if (kind != "sigmoid" && kind != "silu") settings.unsupported(name, kind);
  return kind == "sigmoid" ? "sigmoid_gate" : "swiglu";
}

class Qwen4 : public Family {
 public:
  Qwen4()
      : Family({"qwen4exp", "qwen4_exp", "qwen4_exp_text", "qwen4_moe", "qwen4_moe_text", "qwen4",
                "qwen4_text"}) {}

  Manifest manifest() const override {
    return {"qwen4", REPRISE_VERSION, "Qwen4 and Qwen3.8-Flash-Next", Stretch::options()};
  }

  Graph describe(Host host, const Checkpoint& checkpoint) const override {
    Decoder model = qwen_decoder(host, checkpoint, 1);
    refuse_variants(model.checkpoint(),
                    {"linear_attention", "indexed_attention", "qwen_sparse_attention"});
    note_other_parts(model, checkpoint);
    const char* gating = delta_gating(model.checkpoint());
    Streams streams(model, model.embed());
    const Indexer select(model);
    while (model.next_layer()) {
      if (has_ngrams(model)) streams.add(ngram_block(model, streams.all()));
      streams.pass({"hc_attn_", "attn_hyper_connection."}, [&](Value x) {
        return DeltaNet::is_in(model) ? DeltaNet(model, gating)(x)
                                      : gated_attention(model, x, select(x));
      });
      streams.pass({"hc_ffn_", "mlp_hyper_connection."},
                   [&](Value x) { return qwen_feed_forward(model, x); });
    }
    model.logits(streams.read({"output_hc_", "hyper_connection_mixer."}));
    return std::move(model.graph());
  }

  Graph describe_part(Host host, const Checkpoint& checkpoint,
                      const std::string& part) const override {
    if (part == REPRISE_PART_VISION) return QwenVision(checkpoint).describe();
    return Family::describe_part(host, checkpoint, part);
  }
};

}  // namespace

REPRISE_PLUGIN(Qwen4)
