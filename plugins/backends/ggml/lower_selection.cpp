// Selecting blocks, and attending to just those. Only the index is read over the whole context: one
// small key for a block. Tokens go a few at a time, which bounds the scratch.
#include "lowering.hpp"
#include "node_shapes.hpp"

namespace reprise::ggml {

/// Every token writes its block's row, with the key of the feed's last token in that block. So a
/// graph serves any length, and a row is right once its block has ended; no token scores it sooner.
ggml_tensor* Lowering::select() {
  const IndexShape it(layout_.graph, node());
  const auto padded = [&](ggml_tensor* x) {
    if (it.key_size == it.row_size) return x;
    return ggml_pad(c(), x, static_cast<int>(it.row_size - it.key_size), 0, 0, 0);
  };
  ggml_tensor* pool = layout_.state.tokens().of(index_)[0];
  pool = shaped(pool, it.row_size, pool->ne[1] / it.block);
  ggml_tensor* keys = ggml_get_rows(c(), padded(matrix(1)),
                                    input({Input::kBlockEnds, it.block}, GGML_TYPE_I32, tokens_));
  roots_.push_back(
      ggml_set_rows(c(), pool, keys, input({Input::kBlockRows, it.block}, GGML_TYPE_I64, tokens_)));

  ggml_tensor* queries = shaped(padded(heads(0, it.key_size)), it.row_size * it.heads, tokens_);
  ggml_tensor* ended = by_token({Input::kEndedBlocks, it.block}, 1);
  Tensors parts;
  std::int64_t first = 0;
  for (const FeedShape& feed : shape_.feeds) {
    if (!it.leaves_out(feed.span)) {
      parts.push_back(counting(it.count, feed.count));
      first += feed.count;
      continue;
    }
    ggml_tensor* own = ggml_view_2d(c(), pool, it.row_size, feed.span / it.block, pool->nb[1],
                                    feed.start / it.block * pool->nb[1]);
    for (const std::int64_t end = first + feed.count; first < end;) {
      const std::int64_t count = std::min(IndexShape::kTokensAtOnce, end - first);
      ggml_tensor* scores =
          block_scores(own, some_rows(queries, first, count), some_rows(ended, first, count));
      parts.push_back(highest(scores, it.count));
      first += count;
    }
  }
  ggml_tensor* numbers = stacked(parts);
  ggml_tensor* kept = ggml_mul(c(), ggml_scale_bias(c(), numbers, 1, 1), is_below(numbers, ended));
  return ggml_scale_bias(c(), kept, 1, -1);
}

/// Rows of 0, 1, 2...
ggml_tensor* Lowering::counting(std::int64_t columns, std::int64_t rows) const {
  return ggml_repeat_4d(c(), ggml_arange(c(), 0, static_cast<float>(columns), 1), columns, rows, 1,
                        1);
}

/// Of whole numbers, 1 where one is below its row's bound, and else 0.
ggml_tensor* Lowering::is_below(ggml_tensor* numbers, ggml_tensor* bounds) const {
  return ggml_clamp(c(), ggml_scale(c(), ggml_sub(c(), numbers, bounds), -1), 0, 1);
}

/// A block that has not ended scores zero. It is later than all that have, so it loses every tie.
ggml_tensor* Lowering::block_scores(ggml_tensor* keys, ggml_tensor* queries, ggml_tensor* ended) {
  const std::int64_t blocks = keys->ne[1];
  const std::int64_t heads = queries->ne[0] / keys->ne[0];
  const std::int64_t count = queries->ne[1];
  ggml_tensor* products = ggml_mul_mat(c(), keys, shaped(queries, keys->ne[0], heads * count));
  products->op_params[0] = GGML_PREC_F32;
  ggml_tensor* sums = sum_of_runs(shaped(ggml_relu(c(), products), blocks, heads, count));
  return ggml_mul(c(), shaped(sums, blocks, count), is_below(counting(blocks, count), ended));
}

/// The indexes of each row's `count` highest, as floats in rising order. ggml's sorts break ties as
/// they like, so the first only finds the least score that is taken. The second sorts numbers that
/// all differ: by the side of that score on which a block lies, and then by its index.
ggml_tensor* Lowering::highest(ggml_tensor* scores, std::int64_t count) const {
  const std::int64_t blocks = scores->ne[0];
  const std::int64_t rows = scores->ne[1];
  const auto picked = [&](ggml_tensor* values, ggml_tensor* indexes) {
    return shaped(ggml_get_rows(c(), shaped(values, 1, values->ne[0], rows), indexes), count, rows);
  };
  const auto top = [&](ggml_tensor* x) {
    return ggml_argsort_top_k(c(), x, static_cast<int>(count));
  };
  ggml_tensor* best = picked(scores, top(scores));
  ggml_tensor* least =
      dense(ggml_view_2d(c(), best, 1, rows, best->nb[1], (count - 1) * sizeof(float)));
  ggml_tensor* sides = ggml_sgn(c(), ggml_sub(c(), scores, least));
  ggml_tensor* indexes = counting(blocks, rows);
  ggml_tensor* ranks = ggml_sub(c(), ggml_scale(c(), sides, static_cast<float>(blocks)), indexes);
  ggml_tensor* chosen = picked(indexes, top(ranks));
  return picked(chosen, ggml_argsort(c(), chosen, GGML_SORT_ORDER_ASC));
}

/// For the feed that starts at row `first`. Each token is a problem of its own, over a copy of its
/// selected blocks, and then of the block that it is in. The host knows which of those rows count.
ggml_tensor* Lowering::attend_gathered(ggml_tensor* queries, const Tensors& pool,
                                       const FeedShape& feed, std::int64_t first) {
  const SparseShape it(layout_.graph, node());
  const std::int64_t size = node().integer("head_size");
  const auto own = [&](Input::Sort sort, ggml_type type, std::int64_t columns) {
    return some_rows(by_token({sort, it.block, it.count}, columns, type), first, feed.count);
  };
  // A kernel checks no index, and a -1 or a score that is no number must not take the device down.
  ggml_tensor* numbers = ggml_clamp(
      c(),
      ggml_concat(c(), some_rows(matrix(3), first, feed.count),
                  own(Input::kOwnBlock, GGML_TYPE_F32, it.rows / it.block - it.count), 0),
      0, static_cast<float>(feed.span) / it.block - 1);
  ggml_tensor* masks = own(Input::kGatheredMask, GGML_TYPE_F16, it.rows);

  Tensors parts;
  for (std::int64_t done = 0; done < feed.count; done += it.tokens_at_once) {
    const std::int64_t count = std::min(it.tokens_at_once, feed.count - done);
    ggml_tensor* ids = ggml_cast(
        c(), shaped(some_rows(numbers, done, count), numbers->ne[0] * count, 1), GGML_TYPE_I32);
    const auto gathered = [&](ggml_tensor* all) {
      ggml_tensor* blocks = ggml_view_2d(c(), all, all->ne[0] * it.block, feed.span / it.block,
                                         all->nb[1] * it.block, feed.start * all->nb[1]);
      ggml_tensor* rows = ggml_cast(c(), ggml_get_rows(c(), blocks, ids), GGML_TYPE_F16);
      return ggml_reshape_4d(c(), rows, size, all->ne[0] / size, it.rows, count);
    };
    parts.push_back(
        attend(ggml_reshape_4d(c(), some_rows(queries, first + done, count), size,
                               queries->ne[0] / size, 1, count),
               gathered(pool[0]), gathered(pool[1]),
               ggml_reshape_4d(c(), some_rows(masks, done, count), it.rows, 1, 1, count)));
  }
  return stacked(parts);
}

}  // namespace reprise::ggml
