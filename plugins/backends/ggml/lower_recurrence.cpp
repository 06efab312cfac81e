// The ops that have a recurrent state. One launch takes many sequences, whose runs of tokens are
// padded to one length with tokens that leave a state as it is.
//
// Tentative tokens leave their inputs in a journal, from which the kept ones are replayed.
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
    return function(c, q, k, v, decay, beta,
                    ggml_reshape_3d(c, state, state->ne[0], 1, state->ne[1]));
  } else {
    return function(c, q, k, v, decay, beta,
                    ggml_reshape_4d(c, state, v->ne[0], v->ne[0], v->ne[1], v->ne[3]), 1);
  }
}

}  // namespace

void Lowering::lower_all(const ReplayShape& shape) {
  shape_.recurrence = {{shape.runs, layout_.state.journal_rows()}};
  for (const auto& [index, own] : layout_.state.recurrences()) {
    enter(index);
    launch_runs(own.journal, own.states, 0);
  }
}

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

ggml_tensor* Lowering::recur(const Tensors& rows) {
  const Recurrence& own = layout_.state.recurrences().at(index_);
  for (std::size_t i = 0; shape_.journals && i < rows.size(); ++i) {
    const Input places{.sort = Input::kJournalRows,
                       .detail = layout_.state.journal_rows(),
                       .reach = static_cast<std::uint32_t>(own.journal[i]->ne[1] - 1)};
    program_.compute(
        ggml_set_rows(c(), own.journal[i], rows[i], input(places, GGML_TYPE_I64, tokens_)));
  }
  Tensors parts;
  ggml_tensor* states = own.states;
  for (std::uint32_t launch = 0; launch < shape_.recurrence.size(); ++launch) {
    const Advanced advanced = launch_runs(rows, states, launch);
    parts.push_back(advanced.output);
    states = advanced.state;
  }
  if (shape_.runs_in_place) return parts[0];
  return ggml_get_rows(c(), stacked(parts), input({Input::kRowsOfRuns}, GGML_TYPE_I32, tokens_));
}

/// Gives the rows of its runs, and all the states as they are afterwards.
Lowering::Advanced Lowering::launch_runs(const Tensors& rows, ggml_tensor* states,
                                         std::uint32_t launch) {
  const RecurrenceLaunch& it = shape_.recurrence[launch];
  const std::int64_t count = std::int64_t{it.rows} * it.runs;
  Tensors runs;
  for (ggml_tensor* x : rows) {
    if (!shape_.runs_in_place) {
      x = ggml_get_rows(c(), x, input({Input::kRunRows, 0, launch}, GGML_TYPE_I32, count));
    }
    runs.push_back(x);
  }
  ggml_tensor* state =
      ggml_get_rows(c(), states, input({Input::kStatesRead, 0, launch}, GGML_TYPE_I32, it.runs));
  const Advanced advanced = node().op == "gated_delta" ? advance_delta(runs, state, launch)
                                                       : advance_latest(runs[0], state, launch);
  if (!it.goes_on) {
    states = scatter(states, shaped(advanced.state, states->ne[0], it.runs),
                     input({Input::kStatesWritten, 0, launch}, GGML_TYPE_I64, it.runs));
    program_.compute(states);
  }
  return {shaped(advanced.output, ggml_nelements(advanced.output) / count, count), states};
}

/// The state is the latest rows.
Lowering::Advanced Lowering::advance_latest(ggml_tensor* rows, ggml_tensor* state,
                                            std::uint32_t launch) {
  const RecurrenceLaunch& it = shape_.recurrence[launch];
  const std::int64_t width = rows->ne[0];
  const std::int64_t kept = kept_rows(node());
  ggml_tensor* all = ggml_concat(c(), shaped(state, width, kept, it.runs),
                                 shaped(rows, width, it.rows, it.runs), 1);
  const Input latest{Input::kLatestRows, static_cast<std::uint32_t>(kept), launch};
  ggml_tensor* next = ggml_get_rows(c(), all, input(latest, GGML_TYPE_I32, kept, it.runs));
  if (is_made_of_taps(node())) return {mix_taps(all, it.rows), next};
  ggml_tensor* by_channel = ggml_cont(c(), ggml_transpose(c(), all));
  return {ggml_silu(c(), ggml_ssm_conv(c(), by_channel, weights()[0])), next};
}

/// For the last `count` rows of each run. Each tap is a view.
ggml_tensor* Lowering::mix_taps(ggml_tensor* all, std::int64_t count) {
  const Taps taps(node());
  const auto from = [&](ggml_tensor* x, std::int64_t first, std::int64_t rows) {
    return ggml_view_3d(c(), x, x->ne[0], rows, x->ne[2], x->nb[1], x->nb[2], first * x->nb[1]);
  };
  Tensors each;
  for (std::int64_t back = taps.count; back-- > 0;) {
    each.push_back(from(all, all->ne[1] - count - back * taps.gap, count));
  }
  if (node().op == "recent") return dense(stacked(each, 0));
  ggml_tensor* sum = ggml_mul(c(), each[0], from(weights()[0], 0, 1));
  for (std::int64_t tap = 1; tap < taps.count; ++tap) {
    sum = ggml_add(c(), sum, ggml_mul(c(), each[tap], from(weights()[0], tap, 1)));
  }
  return ggml_silu(c(), sum);
}

Lowering::Advanced Lowering::advance_delta(Tensors rows, ggml_tensor* state, std::uint32_t launch) {
  const RecurrenceLaunch& it = shape_.recurrence[launch];
  const std::int64_t count = std::int64_t{it.rows} * it.runs;
  // With no decay and no rate of writing, a token leaves the state alone.
  for (std::size_t which = 3; it.rows > 1 && which < rows.size(); ++which) {
    rows[which] =
        ggml_mul(c(), rows[which], input({Input::kRunIsReal, 0, launch}, GGML_TYPE_F32, 1, count));
  }
  const std::int64_t size = DeltaShape(layout_.graph, node()).size;
  const auto split = [&](std::size_t which, std::int64_t head) {
    return ggml_reshape_4d(c(), rows[which], head, rows[which]->ne[0] / head, it.rows, it.runs);
  };
  // It gives the rows, and then the states.
  ggml_tensor* both = call_delta_net(ggml_gated_delta_net, c(), split(0, size), split(1, size),
                                     split(2, size), split(3, 1), split(4, 1), state);
  return {ggml_view_2d(c(), both, both->ne[0], count, both->nb[1], 0),
          ggml_view_2d(c(), both, state->ne[0], it.runs, state->nb[1], count * both->nb[1])};
}

}  // namespace reprise::ggml
