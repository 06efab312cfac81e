#include "state.hpp"

#include <reprise/kv_rows.hpp>

#include "mask_table.hpp"
#include "step_plan.hpp"

namespace reprise::ggml {
namespace {

constexpr std::size_t kMostTensorsOfRecurrence = 6;

std::size_t slot_count(const sdk::Graph& graph, const sdk::Limits& limits) {
  return std::ranges::any_of(graph.nodes, is_recurrent) ? std::max(limits.state_slots, 1U) : 0;
}

ByPlace<TensorSet> state_sets(const Device& device, const sdk::Graph& graph) {
  const std::size_t most =
      1 + kMostTensorsOfRecurrence * std::ranges::count_if(graph.nodes, is_recurrent);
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
    : sets_(state_sets(device, graph)),
      pools_{TokenRows(device), TokenRows(device)},
      slots_(slot_count(graph, limits)),
      journal_rows_(ggml::journal_rows(limits)) {
  for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
    const sdk::Node& node = graph.nodes[index];
    const Place place = places[index];
    if (is_recurrent(node)) declare_recurrence(graph, index, place);
    if (node.op == "select") {
      const IndexShape it(graph, node);
      pools_[kTokenPool].add({index, place, GGML_TYPE_F16, it.row_size / it.block});
    }
    if (is_causal_attention(node) && sdk::kv_owner(graph, index) == index) {
      declare_attention(graph, index, place, limits);
    }
  }
  declare_masks(graph, places);
}

void State::declare_attention(const sdk::Graph& graph, sdk::Value index, Place place,
                              const sdk::Limits& limits) {
  const sdk::Node& node = graph.nodes[index];
  const auto [keys, values] = sdk::quantizers_for(limits.kv, graph, index);
  const std::uint32_t size = node.integer("head_size");
  // The footprint has no way to charge the host for a window.
  const std::uint32_t window =
      limits.window_tokens > 0 && place == kDevice ? reach_of(graph, index) : 0;
  window_ = std::max(window_, window);
  TokenRows& rows = pools_[window > 0 ? kWindowPool : kTokenPool];
  rows.add({index, place, kv_type(keys, size), graph.input_width(node, 1)});
  if (node.op == "latent_attention") return;
  rows.add({index, place, kv_type(values, size), graph.input_width(node, 2)});
}

void State::declare_recurrence(const sdk::Graph& graph, sdk::Value index, Place place) {
  const sdk::Node& node = graph.nodes[index];
  std::int64_t size = 0;
  std::vector<std::int64_t> inputs;
  if (node.op == "gated_delta") {
    const DeltaShape it(graph, node);
    const std::int64_t keys = it.size * it.key_heads * it.repeats;
    size = it.size * it.size * it.heads;
    inputs = {keys, keys, it.size * it.heads, it.heads, it.heads};
  } else {
    inputs = {graph.input_width(node, 0)};
    size = inputs[0] * kept_rows(node);
  }
  state_bytes_[place] += sizeof(float) * size;
  Recurrence& own = recurrences_[index];
  own.states = sets_[place].declare(GGML_TYPE_F32, size, 2 * slots_);
  if (journal_rows_ == 0) return;
  for (const std::int64_t width : inputs) {
    own.journal.push_back(sets_[place].declare(GGML_TYPE_F32, width, slots_ * journal_rows_ + 1));
  }
}

void State::declare_masks(const sdk::Graph& graph, const std::vector<Place>& places) {
  ByPlace<std::int64_t> rows{};
  for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
    const sdk::Node& node = graph.nodes[index];
    if (!node.op.ends_with("attention")) continue;
    std::int64_t& most = rows[places[index]];
    most = std::max(most, kMaskCounts * (begins_inside_pages(node) ? kMaskCounts : 1));
  }
  for (const Place place : {kDevice, kHost}) {
    if (rows[place] > 0)
      masks_[place] = sets_[place].declare(GGML_TYPE_I32, kPage / 2, rows[place]);
  }
}

void State::allocate() {
  for (TensorSet& set : sets_) set.allocate();
  for (ggml_tensor* table : masks_) {
    if (table == nullptr) continue;
    ggml_backend_tensor_set(table, mask_table(table->ne[1]).data(), 0, ggml_nbytes(table));
  }
}

void State::pretend(std::uint64_t rows) {
  for (TensorSet& set : sets_) set.pretend();
  pools_[kTokenPool].pretend(rows);
  // Windows never need a whole context, and their rows may be the wider ones.
  pools_[kWindowPool].pretend(std::min(rows, pools_[kWindowPool].most_rows()));
}

/// A pool is whole pages, and a spare one.
std::uint64_t State::other_bytes(Place place) const {
  return sets_[place].bytes() - slots_ * state_bytes_[place] +
         std::uint64_t{2} * kPage *
             (pools_[kTokenPool].row_bytes(place) + pools_[kWindowPool].row_bytes(place));
}

Transfers::Sizes State::transfer_sizes(const sdk::Limits& limits) const {
  return Transfers::sizes_for(limits.leaving_tokens, pools_[kTokenPool].row_bytes(kDevice),
                              pools_[kWindowPool].row_bytes(kDevice), state_bytes_[kDevice]);
}

Ranges State::bytes_of_state(std::size_t row) const {
  Ranges bytes;
  for (const auto& [node, own] : recurrences_) {
    bytes.push_back({own.states, row * own.states->nb[1], own.states->nb[1]});
  }
  return bytes;
}

void State::clear_state(std::size_t row) const {
  for (const auto& [node, own] : recurrences_) {
    ggml_backend_tensor_memset(own.states, 0, row * own.states->nb[1], own.states->nb[1]);
  }
}

}  // namespace reprise::ggml
