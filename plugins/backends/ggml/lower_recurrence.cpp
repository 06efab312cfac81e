// The ops that have a recurrent state. They take one feed at a time.
#include <cmath>

#include "lowering.hpp"
#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

/// From ggml 0.15 on, the state has four axes and the count of its snapshots is an argument.
template <class Function>
ggml_tensor* call_delta_net(Function function, ggml_context* c, ggml_tensor* q, ggml_tensor* k,
                            ggml_tensor* v, ggml_tensor* decay, ggml_tensor* beta,
                            ggml_tensor* state) {
  if constexpr (requires { function(c, q, k, v, decay, beta, state); }) {
    return function(c, q, k, v, decay, beta, state);
  } else {
    return function(c, q, k, v, decay, beta,
                    ggml_reshape_3d(c, state, v->ne[0], v->ne[0], v->ne[1]), 1);
  }
}

}  // namespace

/// A convolution, or `recent`.
ggml_tensor* Lowering::over_latest() { return recur({matrix(0)}); }

ggml_tensor* Lowering::gated_delta() {
  const DeltaShape it(layout_.graph, node());
  const auto padded = [&](ggml_tensor* x) {
    if (x->ne[0] < it.size) x = ggml_pad(c(), x, static_cast<int>(it.size - x->ne[0]), 0, 0, 0);
    return shaped(x, it.size * x->ne[1], tokens_);
  };
  // ggml_l2_norm bounds the length by its epsilon, where the model adds it under the root.
  const auto key_like = [&](std::size_t which, double length) {
    const auto size = static_cast<double>(it.key_size);
    ggml_tensor* x = ggml_rms_norm(c(), heads(which, it.key_size), 1e-6 / size);
    x = ggml_scale(c(), x, length / std::sqrt(size));
    if (it.repeats > 1) {
      x = ggml_repeat_4d(c(), shaped(x, it.key_size, 1, it.key_heads * tokens_), it.key_size,
                         it.repeats, it.key_heads * tokens_, 1);
    }
    return padded(shaped(x, it.key_size, it.key_heads * it.repeats, tokens_));
  };
  // The kernel divides by the root of the padded size.
  const double query_length = std::sqrt(static_cast<double>(it.size) / it.key_size);
  ggml_tensor* pace = ggml_softplus(c(), ggml_add(c(), matrix(3), weights()[1]));
  ggml_tensor* read =
      recur({key_like(0, query_length), key_like(1, 1), padded(heads(2, it.value_size)),
             ggml_mul(c(), pace, weights()[0]), ggml_sigmoid(c(), matrix(4))});
  if (it.value_size == it.size) return read;
  return dense(ggml_view_3d(c(), read, it.value_size, it.heads, tokens_, it.size * sizeof(float),
                            read->nb[1], 0));
}

/// A feed's settled tokens change its state. The others only read it, and go to the journal.
ggml_tensor* Lowering::recur(const Tensors& rows) {
  Tensors parts;
  std::int64_t first = 0;
  const auto take = [&](std::int64_t count) {
    Tensors some;
    for (ggml_tensor* all : rows) some.push_back(some_rows(all, first, count));
    first += count;
    return some;
  };
  for (const FeedShape& feed : shape_.feeds) {
    const Recurrence& own = layout_.state.slot(feed.slot).at(index_);
    ggml_tensor* state = own.state;
    if (feed.settled > 0) {
      const Advanced advanced = advance(take(feed.settled), state);
      parts.push_back(advanced.output);
      roots_.push_back(state = ggml_cpy(c(), advanced.state, state));
    }
    const std::int64_t waiting = feed.count - feed.settled;
    if (waiting == 0) continue;
    const Tensors some = take(waiting);
    for (std::size_t i = 0; i < some.size(); ++i) {
      roots_.push_back(ggml_cpy(c(), some[i], some_rows(own.journal[i], 0, waiting)));
    }
    parts.push_back(advance(some, state).output);
  }
  return stacked(parts);
}

/// The state is the latest rows, and each tap is a view of those and the new ones.
Lowering::Advanced Lowering::advance_rows(ggml_tensor* rows, ggml_tensor* state) {
  const Taps taps(node());
  ggml_tensor* all = ggml_concat(c(), state, rows, 1);
  const auto from = [&](ggml_tensor* x, std::int64_t first, std::int64_t count) {
    return ggml_view_2d(c(), x, x->ne[0], count, x->nb[1], first * x->nb[1]);
  };
  Tensors each;
  for (std::int64_t back = taps.count; back-- > 0;) {
    each.push_back(from(all, state->ne[1] - back * taps.gap, rows->ne[1]));
  }
  ggml_tensor* next = from(all, rows->ne[1], state->ne[1]);
  if (node().op == "recent") return {dense(stacked(each, 0)), next};
  ggml_tensor* sum = ggml_mul(c(), each[0], from(weights()[0], 0, 1));
  for (std::int64_t tap = 1; tap < taps.count; ++tap) {
    sum = ggml_add(c(), sum, ggml_mul(c(), each[tap], from(weights()[0], tap, 1)));
  }
  return {ggml_silu(c(), sum), next};
}

Lowering::Advanced Lowering::advance(const Tensors& rows, ggml_tensor* state) {
  if (keeps_latest_rows(node())) return advance_rows(rows[0], state);
  const std::int64_t count = rows[0]->ne[1];
  if (node().op == "convolution") {
    ggml_tensor* window = ggml_concat(c(), state, ggml_transpose(c(), rows[0]), 0);
    return {ggml_silu(c(), ggml_ssm_conv(c(), window, weights()[0])),
            ggml_view_2d(c(), window, state->ne[0], state->ne[1], window->nb[1],
                         count * sizeof(float))};
  }
  const DeltaShape it(layout_.graph, node());
  const auto split = [&](std::size_t which, std::int64_t size) {
    return shaped(rows[which], size, rows[which]->ne[0] / size, count);
  };
  // It gives the rows, and then the state.
  ggml_tensor* both =
      call_delta_net(ggml_gated_delta_net, c(), split(0, it.size), split(1, it.size),
                     split(2, it.size), split(3, 1), split(4, 1), state);
  return {ggml_view_2d(c(), both, both->ne[0], count, both->nb[1], 0),
          ggml_view_1d(c(), both, state->ne[0], count * both->nb[1])};
}

}  // namespace reprise::ggml
