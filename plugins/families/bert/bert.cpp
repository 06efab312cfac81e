// BERT as a model of embeddings: learned positions, attention over the whole text, and a norm after
// each sum.
#include <cmath>
#include <reprise/builder.hpp>
#include <reprise/family.hpp>

#include "pooling.hpp"

namespace {

using namespace reprise::sdk;
using reprise::families::Pooling;

const Name kHeads{"attention.head_count", "num_attention_heads"};

/// The rows under a classifier were not trained to be compared.
void refuse_classifier(const Checkpoint& checkpoint) {
  for (const Name& head :
       {Name{"cls.weight", "classifier.weight"}, Name{"cls.output.weight", "qa_outputs.weight"}}) {
    if (const auto found = checkpoint.find_tensor(head)) {
      throw Failure("it is a classifier or a reranker, with the head " + found->name() +
                        ", and those are not supported; use a model of embeddings",
                    REPRISE_UNSUPPORTED);
    }
  }
}

void refuse_variants(const Checkpoint& checkpoint) {
  const Name positions{"", "position_embedding_type"};
  const std::string kind = checkpoint.find_text(positions).value_or("absolute");
  if (kind != "absolute") checkpoint.unsupported(positions, kind);
  for (const Name& flag :
       {Name{"attention.causal", "is_decoder"}, Name{"", "add_cross_attention"}}) {
    if (checkpoint.find_number(flag).value_or(0) != 0) checkpoint.unsupported(flag, "true");
  }
}

bool has_gelu_by_tanh(const Checkpoint& checkpoint) {
  const Name key{"hidden_activation", "hidden_act"};
  const std::string function = checkpoint.find_text(key).value_or("gelu");
  const bool by_tanh = function == "gelu_new" || function == "gelu_pytorch_tanh";
  if (!by_tanh && function != "gelu") checkpoint.unsupported(key, function);
  return by_tanh;
}

class Encoder {
 public:
  explicit Encoder(const Checkpoint& checkpoint)
      : model_(checkpoint),
        top_{"",
             checkpoint.find_tensor({"", "bert.embeddings.word_embeddings.weight"}) ? "bert." : ""},
        heads_(checkpoint.count(kHeads)),
        epsilon_(checkpoint.positive({"attention.layer_norm_epsilon", "layer_norm_eps"}, 1e-12)),
        by_tanh_(has_gelu_by_tanh(checkpoint)) {}

  Graph describe() && {
    model_.enter(top_ + Name{"", "embeddings."});
    Value x = model_.append({"embed", {}, {model_.weight({"token_embd", "word_embeddings"})}});
    const Tensor places = position_table(model_.width(x));
    x = model_.add(x, model_.append({"lookup", {model_.append({"position"})}, {places}}));
    x = norm(x, {"token_embd_norm", "LayerNorm"});

    const std::uint32_t layers = model_.checkpoint().count({"block_count", "num_hidden_layers"});
    for (std::uint32_t layer = 0; layer < layers; ++layer) {
      model_.enter(top_ + Name{"blk.", "encoder.layer."} + (std::to_string(layer) + "."),
                   static_cast<std::int32_t>(layer));
      x = norm(model_.add(x, attention(x)), {"attn_output_norm", "attention.output.LayerNorm"});
      x = norm(model_.add(x, perceptron(x)), {"layer_output_norm", "output.LayerNorm"});
    }
    Graph& graph = model_.graph();
    graph.trained_context = static_cast<std::uint32_t>(places.rows());
    // What is left of pretraining, and a list of numbers that some folders keep as floats.
    graph.other_parts = {top_.hugging_face + "pooler.", "cls.",
                         top_.hugging_face + "embeddings.position_ids"};
    return std::move(graph);
  }

 private:
  /// A lone text is all of the first segment, so that one's row is added to every position's.
  Tensor position_table(std::uint32_t width) {
    const Tensor places = model_.weight({"position_embd", "position_embeddings"});
    const Tensor segments = model_.weight({"token_types", "token_type_embeddings"});
    for (const Tensor& table : {places, segments}) {
      ops::require_shape({"lookup"}, table, {table.rows(), width});
    }
    const auto read = [=](std::uint64_t first, std::uint64_t rows, std::byte* bytes) {
      const std::vector<float> segment = segments.floats(0, 1);
      std::vector<float> values = places.floats(first, rows);
      for (std::size_t i = 0; i < values.size(); ++i) values[i] += segment[i % width];
      std::memcpy(bytes, values.data(), values.size() * sizeof(float));
    };
    return model_.own(
        std::make_shared<MadeTensor>(places.name() + " (in the first segment)", REPRISE_F32,
                                     std::vector<std::uint64_t>{places.rows(), width}, read));
  }

  /// The first models were saved from TensorFlow, with its names.
  Value norm(Value x, const Name& name) {
    const bool is_early = model_.has_tensor(name + ".gamma");
    return model_.append({"layer_norm",
                          {x},
                          {model_.tensor(name + (is_early ? ".gamma" : ".weight")),
                           model_.tensor(name + (is_early ? ".beta" : ".bias"))},
                          {{"epsilon", {epsilon_}}}});
  }

  std::vector<Value> queries_keys_and_values(Value x) {
    const std::uint32_t width = model_.width(x);
    const Name fused{"attn_qkv", ""};
    if (!model_.has_tensor(fused + ".weight")) {
      return {model_.linear(x, {"attn_q", "attention.self.query"}, width),
              model_.linear(x, {"attn_k", "attention.self.key"}, width),
              model_.linear(x, {"attn_v", "attention.self.value"}, width)};
    }
    const Value all = model_.linear(x, fused, 3 * width);
    const auto part = [&](double index) {
      return model_.slice(all, 3.0 * width, index * width, width);
    };
    return {part(0), part(1), part(2)};
  }

  Value attention(Value x) {
    if (model_.width(x) % heads_ != 0) model_.checkpoint().refuse(kHeads, "does not fit the width");
    const double size = static_cast<double>(model_.width(x)) / heads_;
    const Value mixed = model_.append({"mutual_attention",
                                       queries_keys_and_values(x),
                                       {},
                                       {{"head_size", {size}}, {"scale", {1 / std::sqrt(size)}}}});
    return model_.linear(mixed, {"attn_output", "attention.output.dense"});
  }

  Value perceptron(Value x) {
    const Value up = model_.linear(x, {"ffn_up", "intermediate.dense"});
    return model_.linear(model_.append({"gelu", {up}, {}, {{"tanh", {by_tanh_ ? 1.0 : 0.0}}}}),
                         {"ffn_down", "output.dense"});
  }

  Builder model_;
  Name top_;
  std::uint32_t heads_;
  double epsilon_;
  bool by_tanh_;
};

class Bert : public Family {
 public:
  Bert() : Family({"bert"}) {}

  Manifest manifest() const override {
    return {"bert",
            REPRISE_VERSION,
            "BERT for embeddings, such as MiniLM, BGE, E5 and GTE",
            {{Pooling::kOption,
              REPRISE_OPTION_STRING,
              "auto",
              "For a model whose files do not say how it is pooled; auto refuses such a model",
              {"auto", "mean", "cls"}}}};
  }

  bool gives_embeddings(const Checkpoint& /*checkpoint*/) const override { return true; }

  Graph describe(Host host, const Checkpoint& checkpoint) const override {
    refuse_classifier(checkpoint);
    refuse_variants(checkpoint);
    Graph graph = Encoder(checkpoint).describe();
    Pooling(checkpoint, host.option(Pooling::kOption)).describe(graph);
    return graph;
  }
};

}  // namespace

REPRISE_PLUGIN(Bert)
