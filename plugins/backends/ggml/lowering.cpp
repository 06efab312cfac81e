#include "lowering.hpp"

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

/// Most of Vulkan's kernels cannot start at an offset that the driver does not allow.
constexpr std::size_t kAlignment = 256;

/// Generous, since ggml ends the process when a context is full; unused room is never touched.
std::size_t most_tensors(const sdk::Graph& graph, std::span<const FeedShape> feeds) {
  const auto pieces = [&](std::int64_t at_once) {
    std::size_t count = 0;
    for (const FeedShape& feed : feeds) count += feed.count / at_once + 1;
    return count;
  };
  std::size_t most = 16;
  for (const sdk::Node& node : graph.nodes) {
    most += 48 + 8 * node.inputs.size() + (spans_tokens(node) ? 96 * feeds.size() : 0);
    if (node.op == "mix" || node.op == "mean") most += 2 * graph.input_width(node, 0) / node.width;
    if (keeps_latest_rows(node)) most += 8 * Taps(node).count * feeds.size();
    if (node.op == "select") {
      most += (64 + 2 * IndexShape(graph, node).heads) * pieces(IndexShape::kTokensAtOnce);
    }
    if (node.op == "sparse_attention") most += 48 * pieces(SparseShape(graph, node).tokens_at_once);
  }
  return most;
}

}  // namespace

Lowering::Lowering(const Layout& layout, StepShape shape)
    : layout_(layout),
      shape_(std::move(shape)),
      context_(make_context(most_tensors(layout.graph, shape_.feeds))),
      values_(layout.graph.nodes.size()) {
  for (const FeedShape& feed : shape_.feeds) {
    tokens_ += feed.count;
    outputs_ += feed.outputs;
  }
  find_whole_nodes();
  for (sdk::Value index = 0; index < values_.size(); ++index) {
    if (!whole_[index] && outputs_ == 0) continue;
    enter(index);
    values_[index].rows = lower();
    if (std::ranges::count(shape_.taps, index) > 0) taps_[index] = output(rows_of(index, true));
  }
  if (outputs_ > 0) logits_ = output(rows_of(index_, false));
  finish();
}

Lowering::Lowering(const Layout& layout, Replay replay)
    : layout_(layout),
      context_(make_context(most_tensors(layout.graph, std::array<FeedShape, 1>{}))),
      whole_(layout.graph.nodes.size()) {
  for (const auto& [index, own] : layout.state.slot(replay.slot)) {
    enter(index);
    Tensors rows;
    for (ggml_tensor* all : own.journal) rows.push_back(some_rows(all, 0, replay.rows));
    roots_.push_back(ggml_cpy(c(), advance(rows, own.state).state, own.state));
  }
  finish();
}

Lowering::Lowering(const Layout& layout, const Backup& backup)
    : layout_(layout),
      context_(make_context(1 + backup.slots.size() * layout.state.slot(0).size())),
      whole_(layout.graph.nodes.size()) {
  for (const std::uint32_t slot : backup.slots) {
    for (const auto& [index, own] : layout.state.slot(slot)) {
      enter(index);
      roots_.push_back(ggml_cpy(c(), own.state, own.backup));
    }
  }
  extra_leaves_ = 2 * roots_.size();
  finish();
}

/// After the last op that looks at other tokens, only the rows that have outputs matter.
void Lowering::find_whole_nodes() {
  const std::vector<sdk::Node>& nodes = layout_.graph.nodes;
  whole_.assign(nodes.size(), outputs_ == tokens_);
  for (const sdk::Value tap : shape_.taps) whole_[tap] = true;
  for (std::vector<bool> before; before != whole_;) {
    before = whole_;
    for (std::size_t index = nodes.size(); index-- > 0;) {
      const sdk::Node& each = nodes[index];
      const bool is_routed = each.op.starts_with("indexed_") || each.op == "mix";
      const bool reads_positions = each.op == "rope" || each.op == "scale_by_position";
      if (spans_tokens(each) || reads_positions || each.inputs.empty() ||
          (is_routed && whole_[each.inputs.back()])) {
        whole_[index] = true;
      }
      if (!whole_[index] && each.op != "join") continue;
      for (const sdk::Value source : each.inputs) whole_[source] = true;
    }
  }
}

void Lowering::enter(sdk::Value index) {
  claim_tensors();
  index_ = index;
  count_ = whole_[index] ? tokens_ : outputs_;
}

void Lowering::claim_tensors() {
  ggml_tensor* next = owners_.empty() ? ggml_get_first_tensor(c())
                                      : ggml_get_next_tensor(c(), owners_.back().first);
  for (; next != nullptr; next = ggml_get_next_tensor(c(), next))
    owners_.emplace_back(next, index_);
}

void Lowering::finish() {
  claim_tensors();
  graph_context_ = make_context(0, ggml_graph_overhead_custom(size(), false));
  graph_ = ggml_new_graph_custom(graph_context_.get(), size(), false);
  for (ggml_tensor* root : roots_) ggml_build_forward_expand(graph_, root);
}

ggml_tensor* Lowering::lower() {
  static const std::map<std::string, ggml_tensor* (Lowering::*)()> ops = {
      {"add", &Lowering::add},
      {"attention", &Lowering::attention},
      {"clamp", &Lowering::clamp},
      {"concat", &Lowering::concat},
      {"convolution", &Lowering::over_latest},
      {"custom", &Lowering::custom},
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
      {"ngram_embed", &Lowering::ngram_embed},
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

/// The allocator must not reuse its memory, which for a view is another tensor's.
ggml_tensor* Lowering::output(ggml_tensor* tensor) {
  ggml_set_output(tensor);
  if (tensor->view_src != nullptr) ggml_set_output(tensor->view_src);
  roots_.push_back(tensor);
  return tensor;
}

ggml_tensor* Lowering::rows_of(sdk::Value index, bool whole) {
  Lowered& value = values_[index];
  ggml_tensor* rows = value.rows;
  if (value.ids != nullptr) {
    rows = ggml_concat(c(), ggml_cast(c(), value.ids, GGML_TYPE_F32),
                       shaped(rows, value.ids->ne[0], value.ids->ne[1]), 0);
  }
  if (whole || !whole_[index] || outputs_ == tokens_) return rows;
  if (value.wanted == nullptr) {
    value.wanted = ggml_get_rows(c(), shaped(rows, layout_.graph.nodes[index].width, tokens_),
                                 input({Input::kWanted}, GGML_TYPE_I32, outputs_));
  }
  return value.wanted;
}

ggml_tensor* Lowering::matrix(std::size_t which) {
  return shaped(any(which), input_width(which), count_);
}

ggml_tensor* Lowering::heads(std::size_t which, std::int64_t size) {
  return shaped(any(which), size, input_width(which) / size, count_);
}

ggml_tensor* Lowering::input(Input which, ggml_type type, std::int64_t columns, std::int64_t rows) {
  ggml_tensor*& tensor = inputs_[which];
  if (tensor == nullptr) {
    tensor = ggml_new_tensor_2d(c(), type, columns, rows);
    ggml_set_input(tensor);
  }
  return tensor;
}

/// A copy, so that the host's tensor is never an op's result in place, nor a view's source.
ggml_tensor* Lowering::by_token(Input which, std::int64_t columns, ggml_type type) {
  return ggml_cont(c(), input(which, type, columns, tokens_));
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
  if (node().op == "mix") roots_.insert(roots_.end(), each.begin(), each.end());
  ggml_tensor* sum = each[0];
  for (std::size_t i = 1; i < each.size(); ++i) sum = ggml_add(c(), sum, each[i]);
  return sum;
}

}  // namespace reprise::ggml
