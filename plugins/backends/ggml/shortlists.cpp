#include "shortlists.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace reprise::ggml {
namespace {

constexpr int kLogitBlock = 32;
/// Vulkan's top-k needs a workgroup of twice the length, and every card has 256.
constexpr std::uint32_t kLongestShortlist = 128;
/// A graph needs several times its rows in scratch.
constexpr std::uint32_t kRowsAtOnce = 8;
constexpr std::size_t kPickerTensors = 64;

/// What top-k makes of NaN is undefined, and an index that is out of range can take the device
/// down.
ggml_tensor* top_indexes(ggml_context* context, ggml_tensor* values, std::int64_t count) {
  ggml_tensor* found =
      ggml_top_k(context, values, static_cast<int>(std::min(count, values->ne[0])));
  ggml_tensor* bounded = ggml_clamp(context, ggml_cast(context, found, GGML_TYPE_F32), 0,
                                    static_cast<float>(values->ne[0] - 1));
  return ggml_cast(context, bounded, GGML_TYPE_I32);
}

/// From each row, the runs of `size` values that its row of `indexes` names, end to end.
ggml_tensor* take_runs(ggml_context* context, ggml_tensor* rows, std::int64_t size,
                       ggml_tensor* indexes) {
  ggml_tensor* runs = ggml_reshape_3d(context, rows, size, rows->ne[0] / size, rows->ne[1]);
  return ggml_reshape_2d(context, ggml_get_rows(context, runs, indexes), size * indexes->ne[0],
                         rows->ne[1]);
}

/// One value for each run of `size` in a row.
ggml_tensor* pooled(ggml_context* context, ggml_tensor* rows, ggml_op_pool how, int size) {
  return ggml_pool_2d(context, rows, how, size, 1, size, 1, 0, 0);
}

/// `weight` is the card's sum of exp((logit - peak) * scale) over a row, divided by the block.
float share_of(std::span<const float> listed, double scale, float weight) {
  if (!std::isfinite(weight)) return NAN;
  const double peak = *std::ranges::max_element(listed);
  double sum = 0;
  for (const float logit : listed) sum += std::exp((logit - peak) * scale);
  return static_cast<float>(sum / weight / kLogitBlock);
}

float scale_of(const sdk::Feed& feed) {
  return static_cast<float>(std::clamp(1 / feed.temperature, 1e-30, 1e30));
}

}  // namespace

Shortlists::Shortlists(const Device& device, std::uint32_t width, const sdk::Limits& limits)
    : device_(device),
      width_(width),
      known_(std::min(limits.known_tokens, width)),
      length_(std::min({limits.shortlist, known_, kLongestShortlist})),
      set_(device, kDevice, 4, GGML_BACKEND_BUFFER_USAGE_ANY) {
  // Ids travel as floats.
  if (limits.step_outputs == 0 || width > 1U << 24) length_ = 0;
  if (length_ == 0) return;
  const std::int64_t padded = (width + kLogitBlock - 1) / kLogitBlock * kLogitBlock;
  const std::uint32_t at_once = std::min(kRowsAtOnce, std::bit_ceil(limits.step_outputs));
  const std::uint32_t rows = (limits.step_outputs + at_once - 1) / at_once * at_once;
  kept_ = set_.declare(GGML_TYPE_F32, padded, rows);
  mask_ = set_.declare(GGML_TYPE_F32, padded);
  ids_ = set_.declare(GGML_TYPE_F32, kLogitBlock, padded / kLogitBlock);
  scales_ = set_.declare(GGML_TYPE_F32, 1, rows);
  const Picker largest = lower(0, at_once);
  for (int index = 0; index < ggml_graph_n_nodes(largest.graph); ++index) {
    if (!device.runs(ggml_graph_node(largest.graph, index))) length_ = 0;
  }
}

Shortlists::Picker Shortlists::lower(std::uint32_t first, std::uint32_t rows) const {
  Owned<ggml_context> owned =
      make_context(kPickerTensors, ggml_graph_overhead_custom(kPickerTensors, false));
  ggml_context* const it = owned.get();
  const auto part_of = [&](ggml_tensor* all) {
    return ggml_view_2d(it, all, all->ne[0], rows, all->nb[1], first * all->nb[1]);
  };
  ggml_tensor* const whole = part_of(kept_);
  ggml_tensor* const known = ggml_add(it, whole, mask_);

  ggml_tensor* const blocks =
      top_indexes(it, pooled(it, known, GGML_OP_POOL_MAX, kLogitBlock), length_);
  ggml_tensor* const near = take_runs(it, known, kLogitBlock, blocks);
  ggml_tensor* const near_ids = ggml_reshape_2d(
      it, ggml_get_rows(it, ids_, ggml_reshape_2d(it, blocks, ggml_nelements(blocks), 1)),
      near->ne[0], rows);
  ggml_tensor* const best = top_indexes(it, near, length_);
  ggml_tensor* const logits = take_runs(it, near, 1, best);

  // Not ggml's softmax: for long rows, Vulkan's in 0.12 can miss the peak, and then overflow.
  ggml_tensor* const peak = pooled(it, logits, GGML_OP_POOL_MAX, static_cast<int>(length_));
  const auto weight_of = [&](ggml_tensor* exponents) {
    return ggml_sum_rows(it, pooled(it, ggml_exp(it, exponents), GGML_OP_POOL_AVG, kLogitBlock));
  };
  ggml_tensor* const weights =
      ggml_concat(it, weight_of(ggml_sub(it, whole, peak)),
                  weight_of(ggml_mul(it, ggml_sub(it, known, peak), part_of(scales_))), 0);
  ggml_tensor* const result =
      ggml_concat(it, ggml_concat(it, take_runs(it, near_ids, 1, best), logits, 0), weights, 0);
  ggml_set_output(result);
  ggml_cgraph* const graph = ggml_new_graph_custom(it, kPickerTensors, false);
  ggml_build_forward_expand(graph, result);
  return {std::move(owned), graph, result};
}

std::uint64_t Shortlists::bytes() const {
  if (length_ == 0) return 0;
  // A picker has at most three whole rows for each, since it works in place. All else, the sorts'
  // own memory too, is some tens of times a row's blocks or its shortlisted blocks' logits.
  const std::uint64_t small = kept_->ne[0] / kLogitBlock + std::uint64_t{length_} * kLogitBlock;
  const std::uint64_t rows = std::min<std::uint64_t>(kRowsAtOnce, kept_->ne[1]);
  return set_.bytes() + rows * (3 * kept_->nb[1] + 16 * small * sizeof(float));
}

void Shortlists::allocate() {
  if (length_ == 0) return;
  set_.allocate();
  std::vector<float> row(kept_->ne[0]);
  std::iota(row.begin(), row.end(), 0.0F);
  ggml_backend_tensor_set(ids_, row.data(), 0, ggml_nbytes(ids_));
  const auto set_row = [&](ggml_tensor* tensor, std::size_t index, std::uint32_t zeros) {
    std::fill(std::fill_n(row.begin(), zeros, 0.0F), row.end(), -INFINITY);
    ggml_backend_tensor_set(tensor, row.data(), index * tensor->nb[1], tensor->nb[1]);
  };
  set_row(mask_, 0, known_);
  const auto rows = static_cast<std::uint32_t>(kept_->ne[1]);
  for (std::uint32_t index = 0; index < rows; ++index) set_row(kept_, index, width_);

  // The largest comes first. The others have the same nodes, and so fit in its places.
  allocator_.reset(ggml_gallocr_new(device_.memory(kDevice)));
  for (std::uint32_t count = std::min(kRowsAtOnce, rows); count > 0; count /= 2) {
    for (std::uint32_t first = 0; first < rows; first += kRowsAtOnce) {
      Picker picker = lower(first, count);
      if (!ggml_gallocr_alloc_graph(allocator_.get(), picker.graph))
        out_of_memory(device_, kDevice);
      pickers_.emplace(std::pair(first, count), std::move(picker));
    }
  }
}

void Shortlists::serve(const ggml_tensor* logits, std::span<const sdk::Feed> feeds) {
  const std::size_t row_bytes = width_ * sizeof(float);
  std::vector<const sdk::Sequence*> owners;
  std::vector<float> scales;
  Ranges from;
  Ranges to;
  std::size_t row = 0;
  for (const sdk::Feed& feed : feeds) {
    for (std::uint32_t output = 0; output < feed.output_count; ++output, ++row) {
      if (feed.listed_tokens == nullptr) continue;
      from.push_back({logits, row * logits->nb[1], row_bytes});
      to.push_back({kept_, owners.size() * kept_->nb[1], row_bytes});
      owners.push_back(feed.sequence);
      scales.push_back(scale_of(feed));
    }
  }
  if (owners.empty()) return;
  copy_ranges(device_, from, to);
  if (scales.size() > sent_scales_.size() ||
      !std::equal(scales.begin(), scales.end(), sent_scales_.begin())) {
    sent_scales_.clear();
    ggml_backend_tensor_set(scales_, scales.data(), 0, scales.size() * sizeof(float));
    sent_scales_ = std::move(scales);
  }

  const std::vector<float> picked = pick(owners.size());
  const float* next = picked.data();
  for (const sdk::Feed& feed : feeds) {
    for (std::size_t at = 0; feed.listed_tokens != nullptr && at < feed.output_count; ++at) {
      std::transform(next, next + length_, feed.listed_tokens + at * length_,
                     [](float id) { return static_cast<std::int32_t>(id); });
      const std::span listed(next + length_, length_);
      std::ranges::copy(listed, feed.listed_logits + at * length_);
      feed.listed_shares[2 * at] = share_of(listed, 1, next[2 * length_]);
      feed.listed_shares[2 * at + 1] = share_of(listed, scale_of(feed), next[2 * length_ + 1]);
      next += 2 * length_ + 2;
    }
  }
  kept_rows_ = std::move(owners);
}

/// Returns the pickers' results for the first `rows` of those that are kept.
std::vector<float> Shortlists::pick(std::uint32_t rows) const {
  const std::size_t each = 2 * length_ + 2;
  std::vector<float> picked(rows * each);
  for (std::uint32_t first = 0; first < rows; first += kRowsAtOnce) {
    const std::uint32_t count = std::min(kRowsAtOnce, rows - first);
    const Picker& picker = pickers_.at({first, std::bit_ceil(count)});
    device_.compute(kDevice, picker.graph);
    ggml_backend_tensor_get(picker.result, &picked[first * each], 0, count * each * sizeof(float));
  }
  return picked;
}

void Shortlists::read_row(const sdk::Sequence* sequence, std::uint32_t output,
                          float* logits) const {
  const std::size_t row = (std::ranges::find(kept_rows_, sequence) - kept_rows_.begin()) + output;
  if (row >= kept_rows_.size() || kept_rows_[row] != sequence) {
    throw sdk::Failure("the last step gave no shortlist of that row");
  }
  ggml_backend_tensor_get(kept_, logits, row * kept_->nb[1], width_ * sizeof(float));
}

}  // namespace reprise::ggml
