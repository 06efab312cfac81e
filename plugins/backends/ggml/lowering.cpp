#include "lowering.hpp"

#include "node_shapes.hpp"
#include "whole_nodes.hpp"

namespace reprise::ggml {
namespace {

/// From so many rows on, a product of ggml's CPU backend is done sooner by bringing its weights to
/// the card.
constexpr std::int64_t kRowsToBringWeights = 32;

/// Generous, since ggml ends the process when a context is full.
std::size_t most_tensors(const sdk::Graph& graph, const Shape& shape) {
  const auto* step = std::get_if<StepShape>(&shape);
  const std::size_t launches = step ? step->attention.size() + step->recurrence.size() : 1;
  const auto pieces = [&](std::int64_t at_once) {
    return step ? step->tokens / at_once + step->attention.size() : 0;
  };
  std::size_t most = 16;
  for (const sdk::Node& node : graph.nodes) {
    most += 64 + 16 * node.inputs.size() + (spans_tokens(node) ? 96 * launches : 0);
    if (node.op == "mix" || node.op == "mean") most += 2 * graph.input_width(node, 0) / node.width;
    if (is_made_of_taps(node)) most += 8 * Taps(node).count * launches;
    if (node.op == "select") {
      most += (80 + 2 * IndexShape(graph, node).heads) * pieces(IndexShape::kTokensAtOnce);
    }
    if (node.op == "sparse_attention") most += 48 * pieces(SparseShape(graph, node).tokens_at_once);
  }
  return most;
}

}  // namespace

Lowering::Lowering(const Layout& layout, const Shape& shape)
    : layout_(layout),
      program_(layout.device, most_tensors(layout.graph, shape)),
      whole_(layout.graph.nodes.size()),
      values_(layout.graph.nodes.size()) {
  std::visit([this](const auto& each) { lower_all(each); }, shape);
  claim_tensors();
  program_.finish();
}

void Lowering::lower_all(const StepShape& shape) {
  shape_ = shape;
  tokens_ = shape.tokens;
  outputs_ = shape.outputs;
  whole_ = shape.wants_all ? std::vector(values_.size(), true)
                           : whole_nodes(layout_.graph, shape.taps, layout_.host_nodes.subgraphs());
  const sdk::Node* last_attention = nullptr;
  for (const sdk::Node& each : layout_.graph.nodes) {
    if (each.op.ends_with("attention")) last_attention = &each;
  }
  for (sdk::Value index = 0; index < values_.size(); ++index) {
    if (!whole_[index] && outputs_ == 0) continue;
    if (!lower_on_host(index)) {
      enter(index);
      values_[index].rows = program_.made(lower());
    }
    if (&node() == last_attention) {
      ggml_tensor* rows = shaped(values_[index].rows.tensor, node().width, tokens_);
      attention_sums_ = program_.output(ggml_sum_rows(c(), rows));
    }
    if (std::ranges::count(shape_.taps, index) == 0) continue;
    taps_[index] = program_.output(rows_of(index, true));
  }
  if (outputs_ > 0) logits_ = program_.output(rows_of(index_, false));
}

void Lowering::enter(sdk::Value index) {
  claim_tensors();
  index_ = index;
  count_ = whole_[index] ? tokens_ : outputs_;
  weights_ = layout_.weights.of(index);

  const bool is_pinned = layout_.placement.pinned[index];
  Place place = layout_.placement.places[index];
  if (!is_pinned && !weights_.empty()) place = layout_.weights.place_of(weights_[0]);
  const bool visits = layout_.host_nodes.subgraph_of(index) ||
                      (place == kHost && !is_pinned && count_ >= kRowsToBringWeights);
  // A stage for each matrix, so that the card holds one at a time.
  program_.enter(visits ? kDevice : place, visits && node().op.ends_with("matmul"));
  for (ggml_tensor*& weight : weights_) {
    if (layout_.weights.is_packed(weight)) {
      weight = unpacked(weight);
    } else if (layout_.weights.place_of(weight) != program_.place()) {
      weight = program_.bring(weight);
    }
  }
}

void Lowering::claim_tensors() {
  ggml_tensor* next = owners_.empty() ? ggml_get_first_tensor(c())
                                      : ggml_get_next_tensor(c(), owners_.back().first);
  for (; next != nullptr; next = ggml_get_next_tensor(c(), next))
    owners_.emplace_back(next, index_);
}

ggml_tensor* Lowering::lower() {
  static const std::map<std::string, ggml_tensor* (Lowering::*)()> ops = {
      {"add", &Lowering::add},
      {"attention", &Lowering::attention},
      {"clamp", &Lowering::clamp},
      {"concat", &Lowering::concat},
      {"convolution", &Lowering::over_latest},
      {"dot", &Lowering::dot},
      {"embed", &Lowering::embed},
      {"gated_delta", &Lowering::gated_delta},
      {"gelu", &Lowering::gelu},
      {"head_matmul", &Lowering::head_matmul},
      {"indexed_matmul", &Lowering::indexed_matmul},
      {"indexed_rows", &Lowering::indexed_rows},
      {"input", &Lowering::given},
      {"join", &Lowering::join},
      {"latent_attention", &Lowering::attention},
      {"layer_norm", &Lowering::layer_norm},
      {"lookup", &Lowering::lookup},
      {"matmul", &Lowering::matmul},
      {"mean", &Lowering::mean},
      {"mix", &Lowering::mix},
      {"mul", &Lowering::mul},
      {"mutual_attention", &Lowering::mutual_attention},
      {"position", &Lowering::position},
      {"recent", &Lowering::over_latest},
      {"repeat", &Lowering::repeat},
      {"resample", &Lowering::resample},
      {"rms_norm", &Lowering::rms_norm},
      {"rope", &Lowering::rope},
      {"route", &Lowering::route},
      {"scale", &Lowering::scale},
      {"scale_by_position", &Lowering::scale_by_position},
      {"select", &Lowering::select},
      {"sigmoid", &Lowering::sigmoid},
      {"sigmoid_gate", &Lowering::sigmoid_gate},
      {"signed_root", &Lowering::signed_root},
      {"slice", &Lowering::slice},
      {"sparse_attention", &Lowering::attention},
      {"swiglu", &Lowering::swiglu},
      {"tanh", &Lowering::tanh},
      {"token", &Lowering::token}};
  return (this->*ops.at(node().op))();
}

ggml_tensor* Lowering::rows_of(sdk::Value index, bool whole) {
  Lowered& value = values_[index];
  const bool takes_all = whole || !whole_[index] || shape_.wants_all;
  if (!takes_all && value.wanted.tensor != nullptr) return program_.carry(value.wanted);
  ggml_tensor* rows = program_.carry(value.rows);
  if (value.ids.tensor != nullptr) {
    ggml_tensor* chosen = program_.carry(value.ids);
    rows = ggml_concat(c(), ggml_cast(c(), chosen, GGML_TYPE_F32),
                       shaped(rows, chosen->ne[0], chosen->ne[1]), 0);
  }
  if (takes_all) return rows;
  value.wanted =
      program_.made(ggml_get_rows(c(), shaped(rows, layout_.graph.nodes[index].width, tokens_),
                                  input({Input::kWanted}, GGML_TYPE_I32, outputs_)));
  return value.wanted.tensor;
}

ggml_tensor* Lowering::matrix(std::size_t which) {
  return shaped(any(which), input_width(which), count_);
}

ggml_tensor* Lowering::heads(std::size_t which, std::int64_t size) {
  return shaped(any(which), size, input_width(which) / size, count_);
}

ggml_tensor* Lowering::input(Input which, ggml_type type, std::int64_t columns, std::int64_t rows) {
  which.place = program_.place();
  ggml_tensor*& tensor = inputs_[which];
  if (tensor == nullptr) tensor = program_.input(type, columns, rows);
  return tensor;
}

/// The bytes of a dense tensor, as a dense matrix of another type, for which ggml has no view.
ggml_tensor* Lowering::reinterpreted(ggml_tensor* x, ggml_type type, std::int64_t columns,
                                     std::int64_t rows) const {
  ggml_tensor* view = ggml_view_2d(c(), x, x->ne[0], 1, x->nb[1], 0);
  view->type = type;
  view->ne[0] = columns;
  view->ne[1] = rows;
  view->nb[0] = ggml_row_size(type, 1);
  view->nb[1] = ggml_row_size(type, columns);
  view->nb[2] = view->nb[3] = view->nb[1] * rows;
  return view;
}

/// A needless reshape between two ops would keep them from being fused.
ggml_tensor* Lowering::shaped(ggml_tensor* x, std::int64_t columns, std::int64_t rows,
                              std::int64_t planes) const {
  if (x->ne[0] == columns && x->ne[1] == rows && x->ne[2] == planes) return x;
  return ggml_reshape_3d(c(), x, columns, rows, planes);
}

/// As any kernel can read it: copied, unless it lies well as it is.
ggml_tensor* Lowering::dense(ggml_tensor* view) const {
  if (!ggml_is_contiguous(view) || view->view_offs % kAlignment != 0) return ggml_cont(c(), view);
  return ggml_reshape_3d(c(), view, view->ne[0], view->ne[1], view->ne[2]);
}

ggml_tensor* Lowering::some_rows(ggml_tensor* x, std::int64_t first, std::int64_t count) const {
  if (count == x->ne[1]) return x;
  return dense(ggml_view_2d(c(), x, x->ne[0], count, x->nb[1], first * x->nb[1]));
}

/// In pairs, so that a row is copied log(n) times.
ggml_tensor* Lowering::stacked(const Tensors& parts, int axis) const {
  if (parts.size() == 1) return parts[0];
  const auto middle = parts.begin() + parts.size() / 2;
  ggml_tensor* first = stacked({parts.begin(), middle}, axis);
  return ggml_concat(c(), first, stacked({middle, parts.end()}, axis), axis);
}

/// Of [values, runs, rows].
ggml_tensor* Lowering::sum_of_runs(ggml_tensor* runs) {
  if (runs->ne[1] == 1) return runs;
  Tensors each;
  for (std::int64_t i = 0; i < runs->ne[1]; ++i) {
    each.push_back(ggml_view_2d(c(), runs, runs->ne[0], runs->ne[2], runs->nb[2], i * runs->nb[1]));
  }
  // With the views out of the way the sums are neighbours, which lets them be fused.
  for (ggml_tensor* view : each) {
    if (node().op == "mix") program_.compute(view);
  }
  ggml_tensor* sum = each[0];
  for (std::size_t i = 1; i < each.size(); ++i) sum = ggml_add(c(), sum, each[i]);
  return sum;
}

}  // namespace reprise::ggml
