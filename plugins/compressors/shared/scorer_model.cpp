#include "scorer_model.hpp"

#include <algorithm>
#include <cmath>
#include <string_view>

namespace reprise::compressors {
namespace {

constexpr std::uint32_t kStepTokens = 128;
/// A first token, which draws attention whatever it is, then the text and the queries.
constexpr std::uint32_t kWindow = 1 + ScorerModel::kMostTokens + ScorerModel::kQueries;

/// Of its attention; 0 if the family does not say.
std::size_t head_size_in(const reprise_graph& graph) {
  for (const reprise_attribute* each : std::span(graph.attributes, graph.attribute_count)) {
    if (std::string_view(each->name) == "head_size" && each->count == 1) return each->values[0];
  }
  return 0;
}

/// In lanes, which the compiler may keep in one vector without reordering a sum.
float dot(const float* a, const float* b, std::size_t size) {
  constexpr std::size_t kLanes = 8;
  float lanes[kLanes] = {};
  std::size_t done = 0;
  for (; done + kLanes <= size; done += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane)
      lanes[lane] += a[done + lane] * b[done + lane];
  }
  float sum = 0;
  for (; done < size; ++done) sum += a[done] * b[done];
  for (const float lane : lanes) sum += lane;
  return sum;
}

/// Raises each of `most` to the share of attention that one head's query gives that key.
void attend(const float* query, const float* keys, std::size_t stride, std::size_t head_size,
            std::vector<float>& most) {
  const float scale = 1 / std::sqrt(static_cast<float>(head_size));
  std::vector<float> weights(most.size());
  for (std::size_t key = 0; key < most.size(); ++key) {
    weights[key] = scale * dot(query, keys + key * stride, head_size);
  }
  const float highest = *std::ranges::max_element(weights);
  float sum = 0;
  for (float& weight : weights) sum += weight = std::exp(weight - highest);
  if (!std::isfinite(sum)) throw sdk::Failure("its model gave values that are not numbers");
  for (std::size_t key = 0; key < most.size(); ++key) {
    most[key] = std::max(most[key], weights[key] / sum);
  }
}

}  // namespace

ScorerModel::ScorerModel(sdk::Host host, ModelSettings settings)
    : host_(host), settings_(std::move(settings)) {
  if (settings_.backend != "auto") {
    open(settings_.backend);
    return;
  }
  try {
    open("");
  } catch (const sdk::Failure& failure) {
    open("cpu");
    host_.log(REPRISE_LOG_WARNING, std::string("the scorer runs on the CPU: ") + failure.what());
  }
}

void ScorerModel::open(const std::string& backend) {
  model_.reset();
  model_ = std::make_unique<sdk::HostModel>(
      host_, sdk::ModelRequest{settings_.source, "", settings_.layers, backend});
  taps_ = model_->taps(REPRISE_TAP_KEYS);
  layers_ = taps_.size();
  for (const std::uint32_t tap : model_->taps(REPRISE_TAP_QUERIES)) taps_.push_back(tap);
  head_size_ = head_size_in(*model_->facts().graph);
  if (head_size_ == 0 || layers_ == 0 || taps_.size() != 2 * layers_) {
    throw sdk::Failure(R"(the scorer's model shows no queries and keys; use scorer = "names")");
  }
  limits_ = {.size = sizeof limits_,
             .context = kWindow,
             .step_tokens = kStepTokens,
             .pool_tokens = kWindow,
             .state_slots = 1,
             .taps = taps_.data(),
             .tap_count = taps_.size()};
  const reprise_footprint footprint = model_->plan(limits_);
  const std::uint64_t grain = std::max(footprint.token_grain, 1U);
  limits_.pool_tokens = (kWindow + grain - 1) / grain * grain;
  bytes_ = sdk::total_bytes(footprint, limits_);
}

sdk::CompressorNeeds ScorerModel::needs(bool crowded) {
  if (crowded && settings_.backend == "auto") {
    const std::string device = model_->facts().device;
    open("cpu");
    host_.log(REPRISE_LOG_WARNING,
              "the scorer runs on the CPU: it does not fit beside the served model on " + device);
  }
  std::uint64_t floats = 0;
  for (std::size_t layer = 0; layer < layers_; ++layer) {
    floats += std::uint64_t{kWindow} * width(layer) + kQueries * width(layers_ + layer);
  }
  return {floats * sizeof(float), bytes_, model_->facts().device};
}

void ScorerModel::load() {
  if (loaded_.model != nullptr) return;
  loaded_ = model_->load(limits_);
  host_.log(REPRISE_LOG_DEBUG, "loaded the scorer");
}

void ScorerModel::unload() {
  if (loaded_.model == nullptr) return;
  loaded_ = {};
  model_->unload();
  host_.log(REPRISE_LOG_DEBUG, "released the scorer");
}

std::uint32_t ScorerModel::width(std::size_t tap) const {
  return model_->facts().graph->nodes[taps_[tap]]->width;
}

ScorerModel::Rows ScorerModel::read(reprise_sequence* sequence,
                                    std::span<const std::int32_t> tokens,
                                    std::size_t first_tap) const {
  Rows rows(layers_);
  std::vector<float*> places(taps_.size());
  for (std::size_t done = 0; done < tokens.size(); done += kStepTokens) {
    for (std::size_t layer = 0; layer < layers_; ++layer) {
      rows[layer].resize(tokens.size() * width(first_tap + layer));
      places[first_tap + layer] = rows[layer].data() + done * width(first_tap + layer);
    }
    const reprise_feed feed{
        .size = sizeof feed,
        .sequence = sequence,
        .tokens = tokens.data() + done,
        .token_count = std::min<std::uint32_t>(kStepTokens, tokens.size() - done),
        .taps = places.data()};
    const reprise_feed* const list = &feed;
    sdk::checked(loaded_.backend->step, loaded_.model, &list, std::size_t{1});
  }
  return rows;
}

std::vector<float> ScorerModel::attention(std::span<const std::int32_t> tokens,
                                          std::span<const std::int32_t> queries) {
  load();
  std::vector<std::int32_t> window{tokens.front()};
  window.insert(window.end(), tokens.begin(), tokens.end());
  reprise_sequence* created = nullptr;
  sdk::checked(loaded_.backend->create, loaded_.model, &created);
  const std::unique_ptr<reprise_sequence, void (*)(reprise_sequence*)> sequence(
      created, loaded_.backend->release);
  sdk::checked(loaded_.backend->reserve, created,
               static_cast<std::uint32_t>(window.size() + queries.size()));
  const Rows keys = read(created, window, 0);
  const Rows asked = read(created, queries, layers_);

  std::vector<float> mean(tokens.size());
  for (std::size_t query = 0; query < queries.size(); ++query) {
    std::vector<float> most(tokens.size());
    for (std::size_t layer = 0; layer < layers_; ++layer) {
      const std::size_t key_width = width(layer);
      const std::size_t query_width = width(layers_ + layer);
      for (std::size_t head = 0; head < query_width / head_size_; ++head) {
        const std::size_t key_head = head * key_width / query_width;
        attend(&asked[layer][query * query_width + head * head_size_],
               &keys[layer][key_width + key_head * head_size_], key_width, head_size_, most);
      }
    }
    for (std::size_t key = 0; key < most.size(); ++key) {
      mean[key] += most[key] * most.size() / queries.size();
    }
  }
  return mean;
}

}  // namespace reprise::compressors
