// Attention. Products take the whole batch; this takes one feed at a time.
#include <reprise/ops.hpp>

#include "lowering.hpp"
#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

/// How many of the last rows of its span a feed can see through a window, in whole grains. That
/// holds for every length that has this span, so that those share a graph.
std::uint64_t rows_in_sight(const FeedShape& feed, std::uint32_t window) {
  if (window == 0) return feed.span;
  return std::min(feed.span, kGrain + whole_grains(std::uint64_t{feed.count} - 1 + window - 1));
}

}  // namespace

/// Each is [head size, heads, tokens], and may have a fourth axis of separate problems.
ggml_tensor* Lowering::attend(ggml_tensor* queries, ggml_tensor* keys, ggml_tensor* values,
                              ggml_tensor* mask) {
  const auto by_head = [&](ggml_tensor* x) { return ggml_permute(c(), x, 0, 2, 1, 3); };
  ggml_tensor* result = ggml_flash_attn_ext(c(), by_head(queries), by_head(keys), by_head(values),
                                            mask, node().number("scale"), 0, 0);
  // The precision of its sums. The function that sets it has changed its name; the place has not.
  result->op_params[3] = GGML_PREC_F32;
  if (node().integer("sinks", 0) != 0) ggml_flash_attn_ext_add_sinks(result, weights()[0]);
  return shaped(result, result->ne[0] * result->ne[1], result->ne[2] * result->ne[3]);
}

/// Into the basis of the pool's rows, or back.
ggml_tensor* Lowering::rotated(ggml_tensor* x) const {
  if (weights().size() == node().weights.size()) return x;
  const std::int64_t run = weights().back()->ne[0];
  return ggml_mul_mat(c(), weights().back(), shaped(x, run, ggml_nelements(x) / run));
}

/// Whether the node's keys and values are in the window group.
bool Lowering::is_apart() const {
  return layout_.state.windows().has(sdk::kv_owner(layout_.graph, index_));
}

void Lowering::append_to_pool(const Tensors& pool) {
  ggml_tensor* places =
      input({.sort = Input::kPoolRows, .is_apart = is_apart()}, GGML_TYPE_I64, tokens_);
  for (std::size_t which = 0; which < pool.size(); ++which) {
    const std::int64_t width = pool[which]->ne[0];
    ggml_tensor* rows =
        ggml_view_2d(c(), rotated(any(1 + which)), width, tokens_, width * sizeof(float), 0);
    roots_.push_back(ggml_set_rows(c(), pool[which], rows, places));
  }
}

ggml_tensor* Lowering::attend_in_place(ggml_tensor* queries, const Tensors& pool,
                                       std::uint32_t feed_index) {
  const FeedShape& feed = shape_.feeds[feed_index];
  const std::int64_t size = node().integer("head_size");
  const Input mask{.sort = Input::kMask,
                   .detail = feed_index,
                   .reach = node().integer("window", 0),
                   .looks_ahead = node().integer("lookahead", 0) != 0,
                   .is_apart = is_apart()};
  const std::uint64_t rows = mask.is_apart ? feed.window_span : rows_in_sight(feed, mask.reach);
  const std::uint64_t start = mask.is_apart ? feed.window_start : feed.start + feed.span - rows;
  const auto extent = [&](ggml_tensor* all, std::int64_t taken) {
    return ggml_view_3d(c(), all, taken, all->ne[0] / size, rows, ggml_row_size(all->type, size),
                        all->nb[1], start * all->nb[1]);
  };
  return attend(shaped(queries, size, queries->ne[0] / size, feed.count),
                extent(pool.front(), size), extent(pool.back(), mixed_size(node())),
                input(mask, GGML_TYPE_F16, rows, feed.count));
}

/// Plain, latent or sparse.
ggml_tensor* Lowering::attention() {
  ggml_tensor* queries = shaped(rotated(any(0)), input_width(0), tokens_);
  roots_.push_back(queries);
  const sdk::Value owner = sdk::kv_owner(layout_.graph, index_);
  const Tensors& pool = (is_apart() ? layout_.state.windows() : layout_.state.tokens()).of(owner);
  if (owner == index_) append_to_pool(pool);

  Tensors parts;
  std::int64_t first = 0;
  for (std::uint32_t index = 0; index < shape_.feeds.size(); ++index) {
    const FeedShape& feed = shape_.feeds[index];
    const bool gathers =
        node().op == "sparse_attention" && SparseShape(layout_.graph, node()).leaves_out(feed.span);
    parts.push_back(gathers ? attend_gathered(queries, pool, feed, first)
                            : attend_in_place(some_rows(queries, first, feed.count), pool, index));
    first += feed.count;
  }
  ggml_tensor* mixed = rotated(stacked(parts));
  const std::int64_t size = mixed_size(node());
  const std::int64_t wanted = node().integer("value_size", size);
  if (wanted == size) return mixed;
  return dense(
      ggml_view_2d(c(), mixed, wanted, ggml_nelements(mixed) / size, size * sizeof(float), 0));
}

/// CUDA has no kernel for the smallest heads, which small encoders have. Zeros change no score.
ggml_tensor* Lowering::mutual_attention() {
  constexpr std::int64_t kSmallestHead = 64;
  const std::int64_t size = node().integer("head_size");
  const std::int64_t held = std::max(size, kSmallestHead);
  Tensors all = {matrix(0), matrix(1), matrix(2)};
  for (ggml_tensor*& x : all) {
    if (held == size) break;
    const std::int64_t heads = x->ne[0] / size;
    x = ggml_pad(c(), shaped(x, size, heads, count_), static_cast<int>(held - size), 0, 0, 0);
    x = shaped(x, held * heads, count_);
  }
  Tensors parts;
  std::int64_t first = 0;
  for (const FeedShape& feed : shape_.feeds) {
    const auto own = [&](ggml_tensor* x) {
      return shaped(some_rows(x, first, feed.count), held, x->ne[0] / held, feed.count);
    };
    const auto halves = [&](ggml_tensor* x) { return ggml_cast(c(), own(x), GGML_TYPE_F16); };
    parts.push_back(attend(own(all[0]), halves(all[1]), halves(all[2]), nullptr));
    first += feed.count;
  }
  ggml_tensor* mixed = stacked(parts);
  if (held == size) return mixed;
  return dense(
      ggml_view_2d(c(), mixed, size, ggml_nelements(mixed) / held, held * sizeof(float), 0));
}

}  // namespace reprise::ggml
