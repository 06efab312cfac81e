#include "lowering.hpp"

#include <cmath>

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

/// Most of Vulkan's kernels cannot start at an offset that the driver does not allow.
constexpr std::size_t kAlignment = 256;

/// Generous, since ggml ends the process when a context is full; unused room is never touched.
std::size_t most_tensors(const sdk::Graph& graph, std::size_t feeds) {
  std::size_t most = 16;
  for (const sdk::Node& node : graph.nodes) {
    most += 48 + 8 * node.inputs.size() + (spans_tokens(node) ? 96 * feeds : 0);
    if (node.op == "mix") most += 2 * graph.input_width(node, 0) / node.width;
  }
  return most;
}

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

Lowering::Lowering(const Layout& layout, StepShape shape)
    : layout_(layout),
      shape_(std::move(shape)),
      context_(make_context(most_tensors(layout.graph, shape_.feeds.size()))),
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
      context_(make_context(most_tensors(layout.graph, 1))),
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
      const bool is_routed = each.op == "indexed_matmul" || each.op == "mix";
      if (spans_tokens(each) || each.op == "rope" || each.inputs.empty() ||
          (is_routed && whole_[each.inputs[1]])) {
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
      {"concat", &Lowering::concat},
      {"convolution", &Lowering::convolution},
      {"custom", &Lowering::custom},
      {"embed", &Lowering::embed},
      {"gated_delta", &Lowering::gated_delta},
      {"gelu", &Lowering::gelu},
      {"indexed_matmul", &Lowering::indexed_matmul},
      {"input", &Lowering::given},
      {"join", &Lowering::join},
      {"layer_norm", &Lowering::layer_norm},
      {"matmul", &Lowering::matmul},
      {"mix", &Lowering::mix},
      {"mutual_attention", &Lowering::mutual_attention},
      {"resample", &Lowering::resample},
      {"rms_norm", &Lowering::rms_norm},
      {"rope", &Lowering::rope},
      {"route", &Lowering::route},
      {"sigmoid_gate", &Lowering::sigmoid_gate},
      {"slice", &Lowering::slice},
      {"swiglu", &Lowering::swiglu}};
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
  return shaped(any(which), layout_.graph.input_width(node(), which), count_);
}

ggml_tensor* Lowering::heads(std::size_t which, std::int64_t size) {
  return shaped(any(which), size, layout_.graph.input_width(node(), which) / size, count_);
}

ggml_tensor* Lowering::input(Input which, ggml_type type, std::int64_t columns, std::int64_t rows) {
  ggml_tensor*& tensor = inputs_[which];
  if (tensor == nullptr) {
    tensor = ggml_new_tensor_2d(c(), type, columns, rows);
    ggml_set_input(tensor);
  }
  return tensor;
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
ggml_tensor* Lowering::stacked(const Tensors& parts) const {
  if (parts.size() == 1) return parts[0];
  const auto middle = parts.begin() + parts.size() / 2;
  ggml_tensor* first = stacked({parts.begin(), middle});
  return ggml_concat(c(), first, stacked({middle, parts.end()}), 1);
}

// The ops that keep no state.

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

/// With a base of 1, the divisors alone give the frequencies. Rotations add up, so several axes are
/// one pass each, over only their own pairs; text needs one pass, as its axes are equal.
ggml_tensor* Lowering::rope() {
  const int mode = node().integer("adjacent") != 0 ? GGML_ROPE_TYPE_NORMAL : GGML_ROPE_TYPE_NEOX;
  const auto rotate = [&](ggml_tensor* x, std::uint32_t axis, ggml_tensor* divisors) {
    const float gain = axis == 0 ? node().number("gain", 1) : 1;
    return ggml_rope_ext(c(), x, input({Input::kPositions, axis}, GGML_TYPE_I32, tokens_), divisors,
                         static_cast<int>(2 * divisors->ne[0]), mode, 0, 1, 1, 0, gain, 0, 0);
  };
  ggml_tensor* x = heads(0, node().integer("head_size"));
  if (!shape_.positions || weights().size() == 1) return rotate(x, 0, weights()[0]);
  for (std::uint32_t axis = 0; axis < REPRISE_AXES; ++axis)
    x = rotate(x, axis, weights()[1 + axis]);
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

// Attention and recurrence. Products take the whole batch; these take one feed at a time.

/// The queries are a matrix; keys and values are [head size, heads, tokens].
ggml_tensor* Lowering::attend(ggml_tensor* queries, ggml_tensor* keys, ggml_tensor* values,
                              ggml_tensor* mask) {
  const std::int64_t size = keys->ne[0];
  const std::int64_t count = queries->ne[1];
  const auto by_head = [&](ggml_tensor* x) { return ggml_permute(c(), x, 0, 2, 1, 3); };
  ggml_tensor* result =
      ggml_flash_attn_ext(c(), by_head(shaped(queries, size, node().width / size, count)),
                          by_head(keys), by_head(values), mask, node().number("scale"), 0, 0);
  // The precision of its sums. The function that sets it has changed its name; the place has not.
  result->op_params[3] = GGML_PREC_F32;
  return shaped(result, node().width, count);
}

ggml_tensor* Lowering::attention() {
  const std::int64_t size = node().integer("head_size");
  const auto rotated = [&](ggml_tensor* x) {
    if (weights().empty()) return x;
    const std::int64_t run = weights()[0]->ne[0];
    return ggml_mul_mat(c(), weights()[0], shaped(x, run, ggml_nelements(x) / run));
  };
  ggml_tensor* queries = shaped(rotated(any(0)), node().width, tokens_);
  roots_.push_back(queries);
  const std::array<ggml_tensor*, 2>& pool = layout_.state.rows(index_);
  for (const std::size_t which : {0, 1}) {
    const std::int64_t width = pool[which]->ne[0];
    ggml_tensor* rows =
        ggml_view_2d(c(), rotated(any(1 + which)), width, tokens_, width * sizeof(float), 0);
    roots_.push_back(
        ggml_set_rows(c(), pool[which], rows, input({Input::kPoolRows}, GGML_TYPE_I64, tokens_)));
  }

  Tensors parts;
  std::int64_t first = 0;
  for (const FeedShape& feed : shape_.feeds) {
    const auto extent = [&](ggml_tensor* all) {
      return ggml_view_3d(c(), all, size, all->ne[0] / size, feed.span,
                          ggml_row_size(all->type, size), all->nb[1], feed.start * all->nb[1]);
    };
    const Input mask{Input::kMask, static_cast<std::uint32_t>(parts.size())};
    parts.push_back(attend(some_rows(queries, first, feed.count), extent(pool[0]), extent(pool[1]),
                           input(mask, GGML_TYPE_F16, feed.span, feed.count)));
    first += feed.count;
  }
  return rotated(stacked(parts));
}

ggml_tensor* Lowering::mutual_attention() {
  const std::int64_t size = node().integer("head_size");
  const Tensors all = {matrix(0), matrix(1), matrix(2)};
  Tensors parts;
  std::int64_t first = 0;
  for (const FeedShape& feed : shape_.feeds) {
    const auto halves = [&](ggml_tensor* x) {
      return ggml_cast(c(),
                       shaped(some_rows(x, first, feed.count), size, x->ne[0] / size, feed.count),
                       GGML_TYPE_F16);
    };
    parts.push_back(
        attend(some_rows(all[0], first, feed.count), halves(all[1]), halves(all[2]), nullptr));
    first += feed.count;
  }
  return stacked(parts);
}

ggml_tensor* Lowering::convolution() { return recur({matrix(0)}); }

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

Lowering::Advanced Lowering::advance(const Tensors& rows, ggml_tensor* state) {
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
