// Attention: one launch for all the feeds that step_plan.hpp puts together.
#include <reprise/kv_rows.hpp>

#include "lowering.hpp"
#include "mask_table.hpp"

namespace reprise::ggml {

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

/// Into the basis of the pool's keys or values, or back.
ggml_tensor* Lowering::rotated(ggml_tensor* x, bool is_value) const {
  const auto [keys, values] = sdk::quantizers_for(layout_.kv, layout_.graph, index_);
  if (!rotates(is_value ? values : keys)) return x;
  const std::int64_t run = weights().back()->ne[0];
  return ggml_mul_mat(c(), weights().back(), shaped(x, run, ggml_nelements(x) / run));
}

/// That of the node's keys and values.
Pool Lowering::pool() const {
  const bool is_apart = layout_.state.pool(kWindowPool).has(sdk::kv_owner(layout_.graph, index_));
  return is_apart ? kWindowPool : kTokenPool;
}

void Lowering::append_to_pool(const Tensors& parts) {
  ggml_tensor* places = input({.sort = Input::kPoolRows, .pool = pool()}, GGML_TYPE_I64, tokens_);
  for (std::size_t which = 0; which < parts.size(); ++which) {
    const std::int64_t width = parts[which]->ne[0];
    ggml_tensor* rows = ggml_view_2d(c(), rotated(any(1 + which), which > 0), width, tokens_,
                                     width * sizeof(float), 0);
    program_.compute(ggml_set_rows(c(), parts[which], rows, places));
  }
}

/// How far each number is below its row's bound, from 0 to `most`.
ggml_tensor* Lowering::gaps(ggml_tensor* numbers, ggml_tensor* bounds, float most) const {
  return ggml_clamp(c(), ggml_scale(c(), ggml_sub(c(), numbers, bounds), -1), 0, most);
}

/// From the address of each page, and where each token's sight begins and ends. The first node
/// that needs it makes it.
ggml_tensor* Lowering::mask(Input key, const std::function<Tensors()>& addresses_begins_ends) {
  key.place = program_.place();
  Made& made = masks_[key];
  if (made.tensor != nullptr) return program_.carry(made);
  const Tensors given = addresses_begins_ends();
  const std::int64_t pages = given[0]->ne[0];
  const std::int64_t tokens = given[1]->ne[1];
  ggml_tensor* addresses = ggml_repeat_4d(c(), given[0], pages, tokens, 1, 1);
  ggml_tensor* begins = gaps(addresses, given[1], kPage);
  ggml_tensor* rows = ggml_sub(c(), gaps(addresses, given[2], kPage), begins);
  if (begins_inside_pages(node())) rows = ggml_add(c(), rows, ggml_scale(c(), begins, kMaskCounts));
  ggml_tensor* pairs =
      ggml_get_rows(c(), layout_.state.masks(program_.place()),
                    ggml_cast(c(), shaped(rows, pages * tokens, 1), GGML_TYPE_I32));
  made = program_.made(reinterpreted(pairs, GGML_TYPE_F16, pages * kPage, tokens));
  return made.tensor;
}

ggml_tensor* Lowering::attend_in_place(ggml_tensor* queries, const Tensors& parts,
                                       std::uint32_t launch) {
  const Zone& zone = shape_.attention[launch].zones[pool()];
  const std::int64_t tokens = queries->ne[1];
  const std::int64_t size = node().integer("head_size");
  const Input addresses{.sort = Input::kPageAddresses, .launch = launch, .pool = pool()};
  const Input begins{Input::kSightBegins, 0, launch, pool(), node().integer("window", 0)};
  Input ends = begins;
  ends.sort = Input::kSightEnds;
  ends.looks_ahead = node().integer("lookahead", 0) != 0;
  ggml_tensor* seen = mask(ends, [&] {
    return Tensors{input(addresses, GGML_TYPE_F32, zone.rows / kPage),
                   input(begins, GGML_TYPE_F32, 1, tokens), input(ends, GGML_TYPE_F32, 1, tokens)};
  });
  const auto in_zone = [&](ggml_tensor* all, std::int64_t taken) {
    return ggml_view_3d(c(), all, taken, all->ne[0] / size, zone.rows,
                        ggml_row_size(all->type, size), all->nb[1], zone.first * all->nb[1]);
  };
  return attend(shaped(queries, size, queries->ne[0] / size, tokens), in_zone(parts.front(), size),
                in_zone(parts.back(), mixed_size(node())), seen);
}

/// Plain, latent or sparse.
ggml_tensor* Lowering::attention() {
  ggml_tensor* queries = shaped(rotated(any(0), false), input_width(0), tokens_);
  program_.compute(queries);
  const sdk::Value owner = sdk::kv_owner(layout_.graph, index_);
  const Tensors kept = layout_.state.pool(pool()).of(owner);
  if (owner == index_) append_to_pool(kept);

  Tensors parts;
  std::int64_t first = 0;
  for (std::uint32_t launch = 0; launch < shape_.attention.size(); ++launch) {
    const AttentionLaunch& it = shape_.attention[launch];
    const bool gathers = node().op == "sparse_attention" &&
                         SparseShape(layout_.graph, node()).leaves_out(it.zones[kTokenPool].rows);
    ggml_tensor* own = some_rows(queries, first, it.tokens);
    parts.push_back(gathers
                        ? attend_gathered(own, some_rows(matrix(3), first, it.tokens), kept, launch)
                        : attend_in_place(own, kept, launch));
    first += it.tokens;
  }
  ggml_tensor* mixed = rotated(stacked(parts), true);
  const std::int64_t size = mixed_size(node());
  const std::int64_t wanted = node().integer("value_size", size);
  if (wanted == size) return mixed;
  return dense(
      ggml_view_2d(c(), mixed, wanted, ggml_nelements(mixed) / size, size * sizeof(float), 0));
}

/// Of a launch's queries, keys and values, with heads of `size`. Its own rows are the zone.
ggml_tensor* Lowering::attend_mutually(const Tensors& own, std::int64_t size,
                                       std::uint32_t launch) {
  const std::int64_t tokens = own[0]->ne[1];
  const bool is_masked = shape_.attention[launch].joins_texts;
  const std::int64_t rows = is_masked ? static_cast<std::int64_t>(whole_grains(tokens)) : tokens;
  const auto halves = [&](ggml_tensor* x) {
    if (rows > tokens) x = ggml_pad(c(), x, 0, static_cast<int>(rows - tokens), 0, 0);
    return ggml_cast(c(), shaped(x, size, x->ne[0] / size, rows), GGML_TYPE_F16);
  };
  const auto sights = [&] {
    return Tensors{ggml_arange(c(), 0, static_cast<float>(rows), kPage),
                   input({Input::kTextBegins, 0, launch}, GGML_TYPE_F32, 1, tokens),
                   input({Input::kTextEnds, 0, launch}, GGML_TYPE_F32, 1, tokens)};
  };
  return attend(shaped(own[0], size, own[0]->ne[0] / size, tokens), halves(own[1]), halves(own[2]),
                is_masked ? mask({Input::kTextEnds, 0, launch}, sights) : nullptr);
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
  for (std::uint32_t launch = 0; launch < shape_.attention.size(); ++launch) {
    const std::int64_t tokens = shape_.attention[launch].tokens;
    Tensors own;
    for (ggml_tensor* x : all) own.push_back(some_rows(x, first, tokens));
    parts.push_back(attend_mutually(own, held, launch));
    first += tokens;
  }
  ggml_tensor* mixed = stacked(parts);
  if (held == size) return mixed;
  return dense(
      ggml_view_2d(c(), mixed, size, ggml_nelements(mixed) / held, held * sizeof(float), 0));
}

}  // namespace reprise::ggml
