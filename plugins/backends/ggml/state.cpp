#include "state.hpp"

#include <reprise/ops.hpp>

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

constexpr std::size_t kMostTensorsOfRecurrence = 7;

std::size_t slot_count(const sdk::Graph& graph, const sdk::Limits& limits) {
  return std::ranges::any_of(graph.nodes, is_recurrent) ? std::max(limits.state_slots, 1U) : 0;
}

ByPlace<TensorSet> state_sets(const Device& device, const sdk::Graph& graph, std::size_t slots) {
  const std::size_t most =
      std::ranges::count_if(graph.nodes, spans_tokens) * (2 + slots * kMostTensorsOfRecurrence);
  return {TensorSet(device, kDevice, most, GGML_BACKEND_BUFFER_USAGE_ANY),
          TensorSet(device, kHost, most, GGML_BACKEND_BUFFER_USAGE_ANY)};
}

ggml_type kv_type(const reprise_kv_quantizer* kv, std::uint32_t head_size) {
  if (kv == nullptr) return GGML_TYPE_F16;
  const std::string layout = kv->layout;
  const ggml_type type = layout == REPRISE_KV_LAYOUT_Q8_0 ? GGML_TYPE_Q8_0 : GGML_TYPE_Q4_0;
  if ((layout != REPRISE_KV_LAYOUT_Q8_0 && layout != REPRISE_KV_LAYOUT_Q4_0) ||
      kv->block_values != 32 || kv->block_bytes != ggml_row_size(type, 32)) {
    throw sdk::Failure(
        "use.kv names a quantizer with the layout " + layout + ", and it takes only off, q8 and q4",
        REPRISE_UNSUPPORTED);
  }
  if (head_size % kv->block_values != 0) {
    throw sdk::Failure("the quantizer in use.kv takes blocks of 32 values, and a head has " +
                           std::to_string(head_size),
                       REPRISE_UNSUPPORTED);
  }
  return type;
}

/// The longest window of the nodes that read an owner's keys and values; 0 if one of them has none.
std::uint32_t reach_of(const sdk::Graph& graph, sdk::Value owner) {
  std::uint32_t longest = 0;
  for (sdk::Value index = owner; index < graph.nodes.size(); ++index) {
    const sdk::Node& node = graph.nodes[index];
    if (node.op != "attention" || sdk::kv_owner(graph, index) != owner) continue;
    if (!node.attributes.contains("window")) return 0;
    longest = std::max(longest, node.integer("window"));
  }
  return longest;
}

}  // namespace

State::State(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits,
             const std::vector<Place>& places)
    : sets_(state_sets(device, graph, slot_count(graph, limits))),
      pool_tokens_(whole_grains(std::max<std::uint64_t>(limits.pool_tokens, 1))),
      window_tokens_(whole_grains(limits.window_tokens)),
      journal_rows_(limits.draft_tokens > 0 ? limits.draft_tokens + 1 : 0),
      slots_(slot_count(graph, limits)) {
  for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
    const sdk::Node& node = graph.nodes[index];
    const Place place = places[index];
    if (is_recurrent(node)) declare_recurrence(graph, index, place);
    if (node.op == "select") {
      const IndexShape it(graph, node);
      declare_rows(index, place, GGML_TYPE_F16, it.row_size / it.block);
    }
    if (!is_causal_attention(node) || sdk::kv_owner(graph, index) != index) continue;
    const ggml_type type = kv_type(limits.kv, node.integer("head_size"));
    // The footprint has no way to charge the host for a window.
    const std::uint32_t window =
        window_tokens_ > 0 && place == kDevice ? reach_of(graph, index) : 0;
    if (window > 0) {
      declare_window(index, window, type, graph.input_width(node, 1));
      continue;
    }
    declare_rows(index, place, type, graph.input_width(node, 1));
    if (node.op != "latent_attention") declare_rows(index, place, type, graph.input_width(node, 2));
  }
}

void State::declare_rows(sdk::Value index, Place place, ggml_type type, std::int64_t width) {
  tokens_.add(index, sets_[place].declare(type, width, pool_tokens_));
  token_bytes_[place] += ggml_row_size(type, width);
}

/// The spare page is for exchanges, and for a last grain that reaches past the others.
void State::declare_window(sdk::Value index, std::uint32_t window, ggml_type type,
                           std::int64_t width) {
  window_ = std::max(window_, window);
  windows_.add(index, sets_[kDevice].declare(type, width, window_tokens_ + kPage));
  windows_.add(index, sets_[kDevice].declare(type, width, window_tokens_ + kPage));
  window_token_bytes_ += 2 * ggml_row_size(type, width);
}

void State::declare_recurrence(const sdk::Graph& graph, sdk::Value index, Place place) {
  const sdk::Node& node = graph.nodes[index];
  std::array<std::int64_t, 2> extents{};
  std::vector<std::int64_t> inputs;
  if (keeps_latest_rows(node)) {
    extents = {graph.input_width(node, 0), Taps(node).kept_rows()};
    inputs = {extents[0]};
  } else if (node.op == "convolution") {
    extents = {padded_taps(node.weights[0].columns()) - 1, node.width};
    inputs = {node.width};
  } else {
    const DeltaShape it(graph, node);
    const std::int64_t keys = it.size * it.key_heads * it.repeats;
    extents = {it.size * it.size * it.heads, 1};
    inputs = {keys, keys, it.size * it.heads, it.heads, it.heads};
  }
  state_bytes_[place] += sizeof(float) * extents[0] * extents[1];
  for (auto& slot : slots_) {
    Recurrence& own = slot[index];
    own.state = sets_[place].declare(GGML_TYPE_F32, extents[0], extents[1]);
    own.backup = sets_[place].declare(GGML_TYPE_F32, extents[0], extents[1]);
    if (journal_rows_ == 0) continue;
    for (const std::int64_t width : inputs) {
      own.journal.push_back(sets_[place].declare(GGML_TYPE_F32, width, journal_rows_));
    }
  }
}

void State::allocate() {
  for (TensorSet& set : sets_) set.allocate();
}

void State::pretend() {
  for (TensorSet& set : sets_) set.pretend();
}

std::uint64_t State::other_bytes(Place place) const {
  return sets_[place].bytes() - pool_tokens_ * token_bytes_[place] - slots() * state_bytes_[place] -
         (place == kDevice ? window_tokens_ * window_token_bytes_ : 0);
}

void State::read_slot(std::size_t index, void* bytes) const {
  auto* next = static_cast<std::byte*>(bytes);
  for (const auto& [node, own] : slots_[index]) {
    ggml_backend_tensor_get(own.state, next, 0, ggml_nbytes(own.state));
    next += ggml_nbytes(own.state);
  }
}

void State::write_slot(std::size_t index, const void* bytes) const {
  const auto* next = static_cast<const std::byte*>(bytes);
  for (const auto& [node, own] : slots_[index]) {
    ggml_backend_tensor_set(own.state, next, 0, ggml_nbytes(own.state));
    next += ggml_nbytes(own.state);
  }
}

void State::clear_slot(std::size_t index) const {
  for (const auto& [node, own] : slots_[index]) {
    ggml_backend_tensor_memset(own.state, 0, 0, ggml_nbytes(own.state));
  }
}

void State::restore_slot(std::size_t index) const {
  for (const auto& [node, own] : slots_[index]) ggml_backend_tensor_copy(own.backup, own.state);
}

}  // namespace reprise::ggml
