// The ops that keep no state.
#include <cmath>

#include "lowering.hpp"

namespace reprise::ggml {
namespace {

void run_custom(ggml_tensor* result, int thread, int threads, void* context) {
  const auto& node = *static_cast<const sdk::Node*>(context);
  const auto row = [](const ggml_tensor* x, std::int64_t index) {
    return static_cast<float*>(x->data) + index * x->ne[0];
  };
  for (std::int64_t index = thread; index < result->ne[1]; index += threads) {
    const float* inputs[GGML_MAX_SRC] = {};
    for (std::size_t i = 0; i < node.inputs.size(); ++i) inputs[i] = row(result->src[i], index);
    node.function(inputs, row(result, index));
  }
}

}  // namespace

ggml_tensor* Lowering::embed() {
  ggml_tensor* rows =
      ggml_get_rows(c(), weights()[0], input({Input::kTokens}, GGML_TYPE_I32, tokens_));
  if (!shape_.embeddings) return rows;
  rows = ggml_mul(c(), rows, input({Input::kFromTable}, GGML_TYPE_F32, 1, tokens_));
  return ggml_add(c(), rows,
                  input({Input::kEmbeddings, node().width}, GGML_TYPE_F32, node().width, tokens_));
}

/// A copy, so that the host's tensor is never an op's result in place, nor a view's source.
ggml_tensor* Lowering::given() {
  return ggml_cont(c(), input({Input::kRows}, GGML_TYPE_F32, node().width, tokens_));
}

ggml_tensor* Lowering::matmul() {
  ggml_tensor* product = ggml_mul_mat(c(), weights()[0], matrix(0));
  return weights().size() > 1 ? ggml_add(c(), product, weights()[1]) : product;
}

/// The later value goes first: a product and the sum that follows it can be fused.
ggml_tensor* Lowering::add() {
  ggml_tensor* later = matrix(1);
  return ggml_add(c(), later, matrix(0));
}

ggml_tensor* Lowering::concat() {
  ggml_tensor* first = matrix(0);
  return ggml_concat(c(), first, matrix(1), 0);
}

ggml_tensor* Lowering::swiglu() {
  ggml_tensor* gate = any(0);
  return ggml_swiglu_split(c(), gate, shaped(any(1), gate->ne[0], gate->ne[1], gate->ne[2]));
}

ggml_tensor* Lowering::sigmoid_gate() {
  ggml_tensor* gate = ggml_sigmoid(c(), matrix(0));
  return ggml_mul(c(), matrix(1), gate);
}

ggml_tensor* Lowering::gelu() {
  return (node().integer("tanh") != 0 ? ggml_gelu : ggml_gelu_erf)(c(), any(0));
}

ggml_tensor* Lowering::slice() {
  ggml_tensor* runs = heads(0, node().integer("stride"));
  return dense(ggml_view_3d(c(), runs, node().integer("count"), runs->ne[1], count_, runs->nb[1],
                            runs->nb[2], node().integer("offset") * sizeof(float)));
}

ggml_tensor* Lowering::rms_norm() {
  ggml_tensor* gain = weights()[0];
  ggml_tensor* x = gain->ne[0] == node().width ? matrix(0) : heads(0, gain->ne[0]);
  return ggml_mul(c(), ggml_rms_norm(c(), x, node().number("epsilon")), gain);
}

ggml_tensor* Lowering::layer_norm() {
  ggml_tensor* normed = ggml_norm(c(), matrix(0), node().number("epsilon"));
  return ggml_add(c(), ggml_mul(c(), normed, weights()[0]), weights()[1]);
}

/// With a base of 1, the divisors alone give the frequencies. Turns add up, so several axes are one
/// pass each, over only their own pairs; text needs one pass, as its axes are equal.
ggml_tensor* Lowering::rope() {
  const int mode = node().integer("adjacent") != 0 ? GGML_ROPE_TYPE_NORMAL : GGML_ROPE_TYPE_NEOX;
  const auto turn = [&](ggml_tensor* x, std::uint32_t axis, ggml_tensor* divisors) {
    const float gain = axis == 0 ? node().number("gain", 1) : 1;
    return ggml_rope_ext(c(), x, input({Input::kPositions, axis}, GGML_TYPE_I32, tokens_), divisors,
                         static_cast<int>(2 * divisors->ne[0]), mode, 0, 1, 1, 0, gain, 0, 0);
  };
  ggml_tensor* x = heads(0, node().integer("head_size"));
  if (!shape_.positions || weights().size() == 1) return turn(x, 0, weights()[0]);
  for (std::uint32_t axis = 0; axis < REPRISE_AXES; ++axis) x = turn(x, axis, weights()[1 + axis]);
  return x;
}

/// A line's share falls from 1 to 0 as the point moves one line away; a product sums the grid.
ggml_tensor* Lowering::resample() {
  ggml_tensor* lines = weights()[1];
  const std::int64_t side = lines->ne[0];
  const auto last = static_cast<float>(side - 1);
  ggml_tensor* point = ggml_clamp(c(), ggml_scale(c(), heads(0, 1), last), 0, last);
  ggml_tensor* away =
      ggml_abs(c(), ggml_sub(c(), ggml_repeat_4d(c(), point, side, 2, count_, 1), lines));
  ggml_tensor* shares = ggml_relu(c(), ggml_scale_bias(c(), away, -1, 1));
  const auto axis = [&](std::size_t which) {
    return dense(ggml_view_3d(c(), shares, side, 1, count_, shares->nb[1], shares->nb[2],
                              which * shares->nb[1]));
  };
  ggml_tensor* across = ggml_repeat_4d(c(), axis(1), side, side, count_, 1);
  ggml_tensor* grid = ggml_mul(c(), across, shaped(axis(0), 1, side, count_));
  return ggml_mul_mat(c(), weights()[0], shaped(grid, side * side, count_));
}

ggml_tensor* Lowering::join() {
  const std::uint32_t count = node().integer("count");
  ggml_tensor* all = shaped(rows_of(node().inputs[0], true), node().width / count, tokens_);
  const Input which{whole_[index_] ? Input::kJoined : Input::kWantedJoined, count};
  return shaped(ggml_get_rows(c(), all, input(which, GGML_TYPE_I32, count * count_)), node().width,
                count_);
}

/// Only ggml's CPU backend has this op.
ggml_tensor* Lowering::custom() {
  Tensors inputs;
  for (std::size_t i = 0; i < node().inputs.size(); ++i) inputs.push_back(matrix(i));
  return ggml_custom_4d(c(), GGML_TYPE_F32, node().width, count_, 1, 1, inputs.data(),
                        static_cast<int>(inputs.size()), run_custom, GGML_N_TASKS_MAX,
                        const_cast<sdk::Node*>(&node()));
}

ggml_tensor* Lowering::route() {
  const std::int64_t chosen = node().integer("count");
  ggml_tensor* all = ggml_soft_max(c(), matrix(0));
  ggml_tensor* ids = values_[index_].ids = ggml_argsort_top_k(c(), all, static_cast<int>(chosen));
  ggml_tensor* shares = ggml_get_rows(c(), ggml_reshape_3d(c(), all, 1, all->ne[0], count_), ids);
  if (node().integer("normalize") != 0) {
    shares = ggml_reshape_2d(c(), shares, chosen, count_);
    // The sum is at least one over the experts; the clamp is a part of the fused pattern.
    ggml_tensor* sum = ggml_clamp(c(), ggml_sum_rows(c(), shares), 1e-9F, INFINITY);
    shares = ggml_reshape_3d(c(), ggml_div(c(), shares, sum), 1, chosen, count_);
  }
  roots_.push_back(shares);
  return shares;
}

ggml_tensor* Lowering::indexed_matmul() {
  return ggml_mul_mat_id(c(), weights()[0], heads(0, weights()[0]->ne[0]),
                         values_[node().inputs[1]].ids);
}

ggml_tensor* Lowering::mix() {
  ggml_tensor* runs = ggml_mul(c(), heads(0, node().width), values_[node().inputs[1]].rows);
  if (runs->ne[1] == 1) return runs;
  Tensors each;
  for (std::int64_t i = 0; i < runs->ne[1]; ++i) {
    each.push_back(ggml_view_2d(c(), runs, node().width, count_, runs->nb[2], i * runs->nb[1]));
  }
  // With the views out of the way the sums are neighbours, which lets them be fused.
  roots_.insert(roots_.end(), each.begin(), each.end());
  ggml_tensor* sum = each[0];
  for (std::size_t i = 1; i < each.size(); ++i) sum = ggml_add(c(), sum, each[i]);
  return sum;
}

}  // namespace reprise::ggml
