// The ops of a mixture of experts.
#include <algorithm>
#include <cmath>

#include "lowering.hpp"

namespace reprise::ggml {

ggml_tensor* Lowering::route() {
  const std::int64_t chosen = node().integer("count");
  const bool by_sigmoid = node().integer("sigmoid", 0) != 0;
  ggml_tensor* all = (by_sigmoid ? ggml_sigmoid : ggml_soft_max)(c(), matrix(0));
  ggml_tensor* ranks = weights().empty() ? all : ggml_add(c(), all, weights()[0]);
  ggml_tensor* best = ggml_argsort_top_k(c(), ranks, static_cast<int>(chosen));
  values_[index_].ids = program_.made(best);
  ggml_tensor* shares = ggml_get_rows(c(), ggml_reshape_3d(c(), all, 1, all->ne[0], count_), best);
  if (node().integer("normalize") != 0) {
    shares = ggml_reshape_2d(c(), shares, chosen, count_);
    // The clamp is a part of the fused pattern. Only sigmoids can all be next to nothing.
    ggml_tensor* sum = ggml_clamp(c(), ggml_sum_rows(c(), shares), 1e-30F, INFINITY);
    shares = ggml_reshape_3d(c(), ggml_div(c(), shares, sum), 1, chosen, count_);
  }
  program_.compute(shares);
  // The fused kernel writes the ids with the shares. If nothing read them later, the two could be
  // given the same memory.
  const auto reads_ids = [&](const sdk::Node& it) {
    return it.op.starts_with("indexed_") && it.inputs.back() == index_;
  };
  if (std::ranges::none_of(layout_.graph.nodes, reads_ids)) program_.compute(ggml_cont(c(), best));
  return shares;
}

ggml_tensor* Lowering::indexed_matmul() {
  return ggml_mul_mat_id(c(), weights()[0], heads(0, weights()[0]->ne[0]), ids(1));
}

ggml_tensor* Lowering::indexed_rows() {
  ggml_tensor* chosen = ggml_cont(c(), ids(0));
  return ggml_get_rows(c(), weights()[0], shaped(chosen, ggml_nelements(chosen), 1));
}

ggml_tensor* Lowering::mix() {
  ggml_tensor* runs = heads(0, node().width);
  return sum_of_runs(ggml_mul(c(), runs, program_.carry(values_[node().inputs[1]].rows)));
}

}  // namespace reprise::ggml
