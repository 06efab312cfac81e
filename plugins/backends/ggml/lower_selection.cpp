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
  ggml_tensor* index = layout_.state.pool(kTokenPool).of(index_)[0];
  index = shaped(index, it.row_size, index->ne[1] / it.block);
  ggml_tensor* keys = ggml_get_rows(c(), padded(matrix(1)),
                                    input({Input::kBlockEnds, it.block}, GGML_TYPE_I32, tokens_));
  program_.compute(ggml_set_rows(c(), index, keys,
                                 input({Input::kBlockRows, it.block}, GGML_TYPE_I64, tokens_)));

  ggml_tensor* queries = shaped(padded(heads(0, it.key_size)), it.row_size * it.heads, tokens_);
  Tensors parts;
  std::int64_t first = 0;
  for (std::uint32_t launch = 0; launch < shape_.attention.size(); ++launch) {
    const AttentionLaunch& own = shape_.attention[launch];
    ggml_tensor* numbers =
        it.leaves_out(own.zones[kTokenPool].rows)
            ? select_in_zone(index, some_rows(queries, first, own.tokens), launch)
            : counting(it.count, own.tokens);
    ggml_tensor* ended =
        input({Input::kEndedBlocks, it.block, launch}, GGML_TYPE_F32, 1, own.tokens);
    parts.push_back(ggml_mul(c(), ggml_scale_bias(c(), numbers, 1, 1), gaps(numbers, ended, 1)));
    first += own.tokens;
  }
  return ggml_scale_bias(c(), stacked(parts), 1, -1);
}

/// A token numbers the zone's blocks from its own sequence's first on, and round to the start. So a
/// block that it may not see is later than all that it may, and with a score of zero loses every
/// tie.
ggml_tensor* Lowering::select_in_zone(ggml_tensor* index, ggml_tensor* queries,
                                      std::uint32_t launch) {
  const IndexShape it(layout_.graph, node());
  const Zone& zone = shape_.attention[launch].zones[kTokenPool];
  const std::int64_t blocks = static_cast<std::int64_t>(zone.rows) / it.block;
  const std::int64_t tokens = queries->ne[1];
  ggml_tensor* keys = ggml_view_2d(c(), index, it.row_size, blocks, index->nb[1],
                                   zone.first / it.block * index->nb[1]);
  ggml_tensor* addresses = input({Input::kBlockAddresses, it.block, launch}, GGML_TYPE_F32, blocks);
  Tensors parts;
  for (std::int64_t done = 0; done < tokens; done += IndexShape::kTokensAtOnce) {
    const std::int64_t count = std::min(IndexShape::kTokensAtOnce, tokens - done);
    const auto own = [&](Input::Sort sort) {
      return some_rows(input({sort, it.block, launch}, GGML_TYPE_F32, 1, tokens), done, count);
    };
    ggml_tensor* all = ggml_repeat_4d(c(), addresses, blocks, count, 1, 1);
    ggml_tensor* first = own(Input::kFirstBlocks);
    ggml_tensor* turn = ggml_scale(c(), gaps(all, first, 1), static_cast<float>(blocks));
    ggml_tensor* numbers = ggml_add(c(), ggml_sub(c(), all, first), turn);
    ggml_tensor* scores = ggml_mul(c(), block_scores(keys, some_rows(queries, done, count)),
                                   gaps(numbers, own(Input::kEndedBlocks), 1));
    parts.push_back(highest(scores, numbers, it.count));
  }
  return stacked(parts);
}

/// Rows of 0, 1, 2...
ggml_tensor* Lowering::counting(std::int64_t columns, std::int64_t rows) const {
  return ggml_repeat_4d(c(), ggml_arange(c(), 0, static_cast<float>(columns), 1), columns, rows, 1,
                        1);
}

ggml_tensor* Lowering::block_scores(ggml_tensor* keys, ggml_tensor* queries) {
  const std::int64_t blocks = keys->ne[1];
  const std::int64_t heads = queries->ne[0] / keys->ne[0];
  const std::int64_t count = queries->ne[1];
  ggml_tensor* products = ggml_mul_mat(c(), keys, shaped(queries, keys->ne[0], heads * count));
  products->op_params[0] = GGML_PREC_F32;
  ggml_tensor* sums = sum_of_runs(shaped(ggml_relu(c(), products), blocks, heads, count));
  return shaped(sums, blocks, count);
}

/// The numbers of each row's `count` highest, in rising order. ggml's sorts break ties as
/// they like, so the first only finds the least score that is taken. The second sorts numbers that
/// all differ: by the side of that score on which a block lies, and then by its number.
ggml_tensor* Lowering::highest(ggml_tensor* scores, ggml_tensor* numbers,
                               std::int64_t count) const {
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
  ggml_tensor* ranks = ggml_sub(c(), ggml_scale(c(), sides, static_cast<float>(blocks)), numbers);
  ggml_tensor* chosen = picked(numbers, top(ranks));
  return picked(chosen, ggml_argsort(c(), chosen, GGML_SORT_ORDER_ASC));
}

/// Each token is a problem of its own, over a copy of its selected blocks, and then of the block
/// that it is in. The host knows which of those rows count.
ggml_tensor* Lowering::attend_gathered(ggml_tensor* queries, ggml_tensor* selected,
                                       const Tensors& parts, std::uint32_t launch) {
  const SparseShape it(layout_.graph, node());
  const Zone& zone = shape_.attention[launch].zones[kTokenPool];
  const std::int64_t zone_blocks = static_cast<std::int64_t>(zone.rows) / it.block;
  const std::int64_t tokens = queries->ne[1];
  const std::int64_t size = node().integer("head_size");
  const auto own = [&](Input::Sort sort, ggml_type type, std::int64_t columns) {
    return input({sort, it.block, launch, kTokenPool, it.count}, type, columns, tokens);
  };
  ggml_tensor* numbers = ggml_concat(
      c(), selected, own(Input::kOwnBlock, GGML_TYPE_F32, it.rows / it.block - it.count), 0);
  // A kernel checks no index, and a -1 or a score that is no number must not take the device down.
  ggml_tensor* addresses =
      ggml_clamp(c(), ggml_add(c(), numbers, own(Input::kFirstBlocks, GGML_TYPE_F32, 1)), 0,
                 static_cast<float>(zone_blocks - 1));
  ggml_tensor* places = ggml_get_rows(
      c(), input({Input::kBlockPlaces, it.block, launch}, GGML_TYPE_F32, 1, zone_blocks),
      ggml_cast(c(), shaped(addresses, ggml_nelements(addresses), 1), GGML_TYPE_I32));
  places = shaped(places, numbers->ne[0], tokens);
  ggml_tensor* masks = own(Input::kGatheredMask, GGML_TYPE_F16, it.rows);

  Tensors pieces;
  for (std::int64_t done = 0; done < tokens; done += it.tokens_at_once) {
    const std::int64_t count = std::min(it.tokens_at_once, tokens - done);
    ggml_tensor* chosen = ggml_cast(
        c(), shaped(some_rows(places, done, count), places->ne[0] * count, 1), GGML_TYPE_I32);
    const auto gathered = [&](ggml_tensor* all) {
      ggml_tensor* blocks = ggml_view_2d(c(), all, all->ne[0] * it.block, zone_blocks,
                                         all->nb[1] * it.block, zone.first * all->nb[1]);
      ggml_tensor* rows = ggml_cast(c(), ggml_get_rows(c(), blocks, chosen), GGML_TYPE_F16);
      return ggml_reshape_4d(c(), rows, size, all->ne[0] / size, it.rows, count);
    };
    pieces.push_back(
        attend(ggml_reshape_4d(c(), some_rows(queries, done, count), size, queries->ne[0] / size, 1,
                               count),
               gathered(parts[0]), gathered(parts[1]),
               ggml_reshape_4d(c(), some_rows(masks, done, count), it.rows, 1, 1, count)));
  }
  return stacked(pieces);
}

}  // namespace reprise::ggml
