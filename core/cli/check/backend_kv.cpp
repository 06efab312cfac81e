// A backend that takes a layered quantizer holds each sort of row as that has chosen.
#include <random>
#include <reprise/layered_kv.hpp>
#include <reprise/ops.hpp>
#include <reprise/quantize.hpp>

#include "core/cli/check/scene.hpp"

namespace reprise::check {
namespace layered {
namespace {

constexpr std::uint32_t kHead = 64;
constexpr std::uint32_t kTokens = 70;
/// Eight bits are off by 0.01, and four by 0.08.
constexpr double kEightBitError = 0.03;

/// Q4_0 for the values of layer 0 and the keys of layer 1, if it is mixed. The rest are Q8_0.
class Crossed : public sdk::LayeredKvQuantizer {
 public:
  explicit Crossed(bool is_mixed) : LayeredKvQuantizer("crossed", 1), is_mixed_(is_mixed) {}

  reprise_limits limits() const {
    reprise_limits all = kTrialLimits;
    all.kv = static_cast<const reprise_kv_quantizer*>(find_interface(REPRISE_KV_INTERFACE));
    return all;
  }

 private:
  bool is_q4(sdk::KvRows rows) const {
    return is_mixed_ && (rows.kind == sdk::KvRows::keys) == (rows.layer == 1);
  }

  sdk::Manifest manifest() const override { return {}; }
  std::optional<Format> format(sdk::KvRows rows) const override {
    if (is_q4(rows)) return Format{REPRISE_KV_LAYOUT_Q4_0, 1, 32, 18, false};
    return Format{REPRISE_KV_LAYOUT_Q8_0, 1, 32, 34, true};
  }
  void encode(sdk::KvRows rows, std::span<const float> row,
              std::byte* blocks) const noexcept override {
    (is_q4(rows) ? sdk::encode_q4 : sdk::encode_q8)(row, blocks);
  }
  void decode(sdk::KvRows rows, const std::byte* blocks,
              std::span<float> row) const noexcept override {
    (is_q4(rows) ? sdk::decode_q4 : sdk::decode_q8)(blocks, row);
  }

  bool is_mixed_;
};

/// The input has a query, a head of any values and a head that Q4_0 holds exactly. Layer 0 takes
/// those two as key and value, and layer 1 the other way round.
sdk::Graph two_layers() {
  sdk::Graph graph;
  const sdk::Value input = sdk::append(graph, {.op = "input", .width = 3 * kHead});
  const auto head = [&](double index) {
    const sdk::Attributes place = {
        {"stride", {3.0 * kHead}}, {"offset", {index * kHead}}, {"count", {kHead}}};
    return sdk::append(graph, {"slice", {input}, {}, place});
  };
  const auto attention = [&](std::int32_t layer) {
    return sdk::append(graph, {.op = "attention",
                               .inputs = {head(0), head(1 + layer), head(2 - layer)},
                               .attributes = {{"head_size", {kHead}}, {"scale", {0.125}}},
                               .layer = layer});
  };
  sdk::append(graph, {"concat", {attention(0), attention(1)}});
  return graph;
}

Floats two_layers_inputs() {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  Floats inputs(std::size_t{kTokens} * 3 * kHead);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const float code = i % 32 == 0 ? -8 : static_cast<float>(random() % 15) - 7;
    inputs[i] = i / kHead % 3 == 2 ? code / 4 : normal(random);
  }
  return inputs;
}

}  // namespace
}  // namespace layered

void holds_rows_as_chosen(const Subject& subject) {
  const auto backend = backend_of(subject);
  if (sdk::read_sized(backend.table).knows_layered_kv == 0)
    throw Skipped("it holds all keys and values alike");
  static const layered::Crossed mixed(true);
  static const layered::Crossed all_q8(false);
  const sdk::Graph graph = layered::two_layers();
  const std::uint64_t q8_bytes = Trial(backend, graph, all_q8.limits()).footprint().token_bytes;
  const Trial trial(backend, graph, mixed.limits());
  require(trial.footprint().token_bytes < q8_bytes, "rows of Q4_0 take as many bytes as Q8_0");

  const Floats inputs = layered::two_layers_inputs();
  const std::vector<std::int32_t> tokens(layered::kTokens);
  const auto sequence = trial.create();
  reprise_feed feed = feed_of(sequence, tokens);
  feed.inputs = inputs.data();
  require_close(trial.step({feed})[0], reference_rows(graph, {tokens, inputs.data()}),
                layered::kHead, layered::kEightBitError,
                "only rows that Q4_0 holds exactly are in it");
}

}  // namespace reprise::check
