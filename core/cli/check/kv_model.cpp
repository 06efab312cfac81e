#include "core/cli/check/kv_model.hpp"

#include <fmt/format.h>

#include <cstring>
#include <map>
#include <mutex>
#include <random>
#include <reprise/kv_rows.hpp>
#include <reprise/layered_kv.hpp>
#include <reprise/models.hpp>

#include "core/cli/check/divergence.hpp"
#include "core/cli/check/kv_codec.hpp"
#include "core/cli/check/real_model.hpp"
#include "core/engine/model/backend_runner.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::check::kv {
namespace {

constexpr std::uint32_t kModelTokens = 128;
constexpr const char* kParagraph =
    "The ferry left the harbour at 6:40, ten minutes late, because a lorry had stalled on the "
    "ramp. Marta, who had taken it every Monday for nine years, opened her notebook and began the "
    "list that the customs office wanted: forty crates of lemons, twelve of olives, and one piano. "
    "Nobody had told her about the piano. She counted the crates again, called the warehouse, and "
    "was put on hold. By the time that someone answered, the island was in sight, and Marta had "
    "decided that the lemons, the olives and the piano were all the customs office's problem now.";

/// Holds floats, where the quantizer under test would hold its blocks, and may change them first.
class StandIn : public sdk::LayeredKvQuantizer {
 public:
  using Change = std::function<void(const Codec& codec, sdk::KvRows rows, Row& row)>;

  StandIn(const std::map<sdk::KvRows, Codec>& codecs, bool rotates, Change change)
      : LayeredKvQuantizer("floats", 1),
        codecs_(codecs),
        rotates_(rotates),
        change_(std::move(change)) {}

  const reprise_kv_quantizer* table() const {
    return static_cast<const reprise_kv_quantizer*>(find_interface(REPRISE_KV_INTERFACE));
  }

 private:
  sdk::Manifest manifest() const override { return {}; }
  std::optional<Format> format(sdk::KvRows rows) const override {
    if (!codecs_.contains(rows)) return {};
    return Format{"floats", 1, 1, sizeof(float), rotates_ && codecs_.at(rows).table().rotate != 0};
  }
  void encode(sdk::KvRows rows, std::span<const float> given,
              std::byte* blocks) const noexcept override {
    Row row(given.begin(), given.end());
    change_(codecs_.find(rows)->second, rows, row);
    std::memcpy(blocks, row.data(), given.size_bytes());
  }
  void decode(sdk::KvRows /*rows*/, const std::byte* blocks,
              std::span<float> row) const noexcept override {
    std::memcpy(row.data(), blocks, row.size_bytes());
  }

  const std::map<sdk::KvRows, Codec>& codecs_;
  bool rotates_;
  Change change_;
};

/// The user's model, on a backend that takes any quantizer. Its weights stay as they are stored,
/// since products with quantized ones round their inputs, which would hide a small loss.
class UsersModel {
 public:
  explicit UsersModel(const Subject& subject)
      : runtime_(subject.runtime),
        checkpoint_(subject.checkpoint()),
        backend_(cpu_backend(subject)),
        kv_(subject.handle<reprise_kv_quantizer>(REPRISE_KV_INTERFACE).table) {
    const auto graph = described();
    if (graph->graph().attributes.contains(REPRISE_GRAPH_POOLING))
      throw Skipped("the model gives embeddings, and keeps no keys");
    try {
      plan_on_backend(backend_, *graph, limits_with(kv_));
    } catch (const Error& refusal) {
      throw Skipped(refusal.what());
    }
    for (sdk::Value node = 0; node < graph->graph().nodes.size(); ++node) {
      if (!graph->graph().nodes[node].op.ends_with("attention")) continue;
      for (const bool values : {false, true})
        add_codec(sdk::kv_rows_of(graph->graph(), node, values));
    }
    if (codecs_.empty()) throw Skipped("it quantizes nothing of this model");
    tokens_ = text_tokens(*load_tokenizer(checkpoint_, runtime_.plugins), kParagraph);
    std::erase_if(tokens_,
                  [&](Token it) { return std::cmp_greater_equal(it, graph->vocabulary()); });
    tokens_.resize(std::min<std::size_t>(tokens_.size(), kModelTokens));
  }

  const reprise_kv_quantizer* kv() const { return kv_; }
  const std::map<sdk::KvRows, Codec>& codecs() const { return codecs_; }
  std::size_t token_count() const { return tokens_.size(); }

  /// Loads the model with `kv`, and returns the logits after each token.
  std::vector<float> logits(const reprise_kv_quantizer* kv) const {
    auto graph = described();
    reprise_limits limits = limits_with(kv);
    const reprise_footprint footprint = plan_on_backend(backend_, *graph, limits);
    limits.pool_tokens = Capacity{.token_grain = footprint.token_grain}.in_grains(kModelTokens);
    if (const auto bytes = sdk::total_bytes(footprint, limits);
        bytes > runtime_.settings.memory_limit)
      throw Skipped("the model takes " + format_size(bytes) + "; raise memory.limit");
    BackendRunner runner(backend_, std::move(graph), limits, footprint);
    std::vector<float> rows(tokens_.size() * runner.capacity().vocabulary);
    const auto sequence = runner.create();
    require(sequence->reserve(tokens_.size()), "the backend's pool is full");
    const Feed feed{sequence.get(), tokens_, rows};
    runner.step({&feed, 1});
    return rows;
  }

 private:
  static reprise_limits limits_with(const reprise_kv_quantizer* kv) {
    return {sizeof(reprise_limits), kModelTokens, kModelTokens, kModelTokens, 0, 1, kv};
  }

  std::unique_ptr<const ModelGraph> described() const {
    return std::make_unique<const ModelGraph>(
        checkpoint_, runtime_.plugins.family(checkpoint_.architecture), WeightFormat::as_stored);
  }

  void add_codec(const reprise_kv_rows& rows) {
    if (const reprise_kv_quantizer* chosen = sdk::quantizer_for(kv_, rows))
      codecs_.try_emplace(sdk::KvRows::of(rows), *chosen, name_of(rows));
  }

  Runtime& runtime_;
  Checkpoint checkpoint_;
  PluginHandle<reprise_backend> backend_;
  const reprise_kv_quantizer* kv_;
  std::map<sdk::KvRows, Codec> codecs_;
  std::vector<Token> tokens_;
};

double mean_divergence(std::span<const float> wanted, std::span<const float> got,
                       std::size_t rows) {
  const std::size_t width = wanted.size() / rows;
  Divergence all;
  for (std::size_t at = 0; at < wanted.size(); at += width)
    all.add(wanted.subspan(at, width), got.subspan(at, width));
  return all.mean();
}

/// The noise depends on the row alone, as a quantizer's error does.
void add_allowed_noise(const Codec& codec, sdk::KvRows /*rows*/, Row& row) {
  const double size = std::sqrt(codec.allowed_squares(row) / static_cast<double>(row.size()));
  std::minstd_rand random(std::bit_cast<std::uint32_t>(static_cast<float>(sum_of_squares(row))));
  std::normal_distribution<double> normal;
  for (float& value : row) value += static_cast<float>(size * normal(random));
}

}  // namespace

void model_rows_come_back(const Subject& subject) {
  const UsersModel model(subject);
  std::mutex mutex;
  std::map<sdk::KvRows, std::vector<Row>> seen;
  const StandIn recorder(model.codecs(), false, [&](const Codec&, sdk::KvRows rows, Row& row) {
    const std::lock_guard lock(mutex);
    seen[rows].push_back(row);
  });
  model.logits(recorder.table());
  require(!seen.empty(), "the backend stored no row");
  for (const auto& [rows, all] : seen) {
    model.codecs().at(rows).require_round_trips(all, fmt::format("heads of {}", all[0].size()));
  }
}

void model_loses_little(const Subject& subject) {
  const UsersModel model(subject);
  const StandIn unrounded(model.codecs(), false, [](const Codec&, sdk::KvRows, Row&) {});
  const StandIn noisy(model.codecs(), true, add_allowed_noise);
  const std::vector<float> wanted = model.logits(unrounded.table());
  const auto loss = [&](const reprise_kv_quantizer* kv) {
    return mean_divergence(wanted, model.logits(kv), model.token_count());
  };
  const double bound = 4 * loss(noisy.table());
  require_within("mean KL", loss(model.kv()), bound, fmt::format("{} tokens", model.token_count()));
}

}  // namespace reprise::check::kv
