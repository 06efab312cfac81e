// The ops that give a token's row from that token alone, and `join`.
#include <limits>

#include "lowering.hpp"

namespace reprise::ggml {
namespace {

/// No bound. It is finite, because kernels are compiled with fast math.
constexpr float kLargest = std::numeric_limits<float>::max();

}  // namespace

ggml_tensor* Lowering::embed() {
  ggml_tensor* rows =
      ggml_get_rows(c(), weights()[0], input({Input::kTokens}, GGML_TYPE_I32, tokens_));
  if (!shape_.embeddings) return rows;
  rows = ggml_mul(c(), rows, input({Input::kFromTable}, GGML_TYPE_F32, 1, tokens_));
  return ggml_add(c(), rows,
                  input({Input::kEmbeddings, node().width}, GGML_TYPE_F32, node().width, tokens_));
}

ggml_tensor* Lowering::given() {
  return input({Input::kRows}, GGML_TYPE_F32, node().width, tokens_);
}

ggml_tensor* Lowering::token() {
  return input({Input::kTokenValues, node().integer("stand_in")}, GGML_TYPE_F32, 1, tokens_);
}

ggml_tensor* Lowering::position() {
  return input({Input::kPlaces}, GGML_TYPE_F32, REPRISE_AXES, tokens_);
}

ggml_tensor* Lowering::matmul() {
  ggml_tensor* product = ggml_mul_mat(c(), weights()[0], matrix(0));
  return weights().size() > 1 ? ggml_add(c(), product, weights()[1]) : product;
}

ggml_tensor* Lowering::head_matmul() {
  const auto swapped = [&](ggml_tensor* x) { return dense(ggml_permute(c(), x, 0, 2, 1, 3)); };
  return swapped(ggml_mul_mat(c(), weights()[0], swapped(heads(0, weights()[0]->ne[0]))));
}

/// The later value goes first: a product and the sum that follows it can be fused.
ggml_tensor* Lowering::add() {
  ggml_tensor* later = matrix(1);
  return ggml_add(c(), later, matrix(0));
}

ggml_tensor* Lowering::mul() {
  const std::int64_t run = node().width / input_width(0);
  ggml_tensor* factors = run == 1 ? matrix(0) : heads(0, 1);
  return ggml_mul(c(), run == 1 ? matrix(1) : heads(1, run), factors);
}

ggml_tensor* Lowering::dot() {
  ggml_tensor* first = heads(0, node().integer("run"));
  return ggml_sum_rows(c(), ggml_mul(c(), first, heads(1, first->ne[0])));
}

ggml_tensor* Lowering::repeat() {
  return ggml_repeat_4d(c(), heads(0, input_width(0)), input_width(0), node().integer("count"),
                        count_, 1);
}

ggml_tensor* Lowering::mean() {
  return ggml_scale(c(), sum_of_runs(heads(0, node().width)), 1.0F / node().integer("count"));
}

ggml_tensor* Lowering::concat() {
  const std::uint32_t runs = node().integer("runs", 1);
  const auto part = [&](std::size_t which) {
    return shaped(any(which), input_width(which) / runs, runs * count_);
  };
  ggml_tensor* first = part(0);
  return ggml_concat(c(), first, part(1), 0);
}

ggml_tensor* Lowering::sigmoid() { return ggml_sigmoid(c(), any(0)); }

ggml_tensor* Lowering::tanh() {
  const float cap = node().number("cap");
  return ggml_scale(c(), ggml_tanh(c(), ggml_scale(c(), any(0), 1 / cap)), cap);
}

ggml_tensor* Lowering::signed_root() {
  ggml_tensor* x = any(0);
  ggml_tensor* size = ggml_clamp(c(), ggml_abs(c(), x), node().number("least"), kLargest);
  return ggml_mul(c(), ggml_sqrt(c(), size), ggml_sgn(c(), x));
}

/// ggml clamps in place, and others may read the input. The allocator saves the copy if none does.
ggml_tensor* Lowering::clamp() {
  return ggml_clamp(c(), ggml_scale(c(), any(0), 1), node().number("low", -kLargest),
                    node().number("high", kLargest));
}

ggml_tensor* Lowering::scale() {
  const float offset = node().number("offset", 0);
  if (weights().empty()) return ggml_scale_bias(c(), any(0), node().number("factor", 1), offset);
  ggml_tensor* product = ggml_mul(c(), matrix(0), weights()[0]);
  return offset == 0 ? product : ggml_scale_bias(c(), product, 1, offset);
}

ggml_tensor* Lowering::scale_by_position() {
  const Input factors{
      .sort = Input::kGrowth, .detail = node().integer("period"), .slope = node().number("slope")};
  return ggml_mul(c(), matrix(0), input(factors, GGML_TYPE_F32, 1, tokens_));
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
  const std::int64_t run = weights().empty() ? node().integer("run") : weights()[0]->ne[0];
  ggml_tensor* normed =
      ggml_rms_norm(c(), run == node().width ? matrix(0) : heads(0, run), node().number("epsilon"));
  if (!weights().empty()) return ggml_mul(c(), normed, weights()[0]);
  const float offset = node().number("gain_offset", 0);
  return offset == 0 ? normed : ggml_scale(c(), normed, 1 + offset);
}

ggml_tensor* Lowering::layer_norm() {
  ggml_tensor* normed = ggml_norm(c(), matrix(0), node().number("epsilon"));
  return ggml_add(c(), ggml_mul(c(), normed, weights()[0]), weights()[1]);
}

/// With a base of 1, the divisors alone give the frequencies. Rotations add up, so several axes are
/// one pass each, over only their own pairs; text needs one pass, as its axes are equal.
ggml_tensor* Lowering::rope() {
  const int mode = node().integer("adjacent") != 0 ? GGML_ROPE_TYPE_NORMAL : GGML_ROPE_TYPE_NEOX;
  const bool is_placed = node().inputs.size() > 1;
  const auto positions = [&](std::uint32_t axis) {
    if (!is_placed) return input({Input::kPositions, axis}, GGML_TYPE_I32, tokens_);
    ggml_tensor* all = matrix(1);
    ggml_tensor* own = ggml_view_2d(c(), all, 1, tokens_, all->nb[1], axis * sizeof(float));
    return ggml_cast(c(), shaped(dense(own), tokens_, 1), GGML_TYPE_I32);
  };
  const auto rotate = [&](ggml_tensor* x, std::uint32_t axis, ggml_tensor* divisors) {
    const float gain = axis == 0 ? node().number("gain", 1) : 1;
    return ggml_rope_ext(c(), x, positions(axis), divisors, static_cast<int>(2 * divisors->ne[0]),
                         mode, 0, 1, 1, 0, gain, 0, 0);
  };
  ggml_tensor* x = heads(0, node().integer("head_size"));
  if (!(shape_.positions || is_placed) || weights().size() == 1) return rotate(x, 0, weights()[0]);
  for (std::uint32_t axis = 0; axis < REPRISE_AXES; ++axis)
    x = rotate(x, axis, weights()[1 + axis]);
  return x;
}

ggml_tensor* Lowering::lookup() {
  ggml_tensor* all = matrix(0);
  ggml_tensor* first = ggml_cont(c(), ggml_view_2d(c(), all, 1, count_, all->nb[1], 0));
  ggml_tensor* numbers = ggml_clamp(c(), first, 0, static_cast<float>(weights()[0]->ne[1] - 1));
  return ggml_get_rows(c(), weights()[0],
                       ggml_cast(c(), shaped(numbers, count_, 1), GGML_TYPE_I32));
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

}  // namespace reprise::ggml
