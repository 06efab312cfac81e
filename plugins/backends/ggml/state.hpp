// What sequences keep, in each node's place: one pool of keys and values, another for windows if
// they are kept apart, and slots for recurrent states.
#pragma once

#include <map>
#include <reprise/backend.hpp>

#include "shape.hpp"
#include "token_rows.hpp"

namespace reprise::ggml {

/// One recurrent node's part of all slots.
struct Recurrence {
  /// Two rows for each slot. A step reads one and writes the other, since a device can fail between
  /// any two nodes, for instance when its driver runs out of memory.
  ggml_tensor* states;
  /// The node's inputs for the tokens that wait for `keep`: `journal_rows` for each slot, and then
  /// a spare row. That costs far less than a state for each tentative token.
  std::vector<ggml_tensor*> journal;
};

class State {
 public:
  /// Only declares it. Throws for a quantizer that ggml does not have.
  State(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits,
        const std::vector<Place>& places);

  /// All but the pools, which start empty.
  void allocate();
  /// With so many rows in each pool.
  void pretend(std::uint64_t rows);

  /// The longest of the window group; 0 if there is none.
  std::uint32_t window() const { return window_; }
  /// 0 for a dense model.
  std::size_t slots() const { return slots_; }
  std::uint32_t journal_rows() const { return journal_rows_; }
  std::uint64_t state_bytes(Place place) const { return state_bytes_[place]; }
  std::uint64_t state_bytes() const { return state_bytes_[kDevice] + state_bytes_[kHost]; }
  /// Journals, second rows, spare pages, masks and padding. Only before `allocate` and `pretend`.
  std::uint64_t other_bytes(Place place) const;

  /// What nodes keep of every token: keys and values, a latent, or parts of blocks' keys. Of
  /// attention nodes that share them, only `sdk::kv_owner` has any.
  const TokenRows& pool(Pool which) const { return pools_[which]; }
  TokenRows& pool(Pool which) { return pools_[which]; }
  const std::map<sdk::Value, Recurrence>& recurrences() const { return recurrences_; }
  /// See mask_table.hpp. Each 32-bit integer is two of its floats, which a lookup then only copies.
  ggml_tensor* masks(Place place) const { return masks_[place]; }

  /// Where a row of the states lies, of each node in turn.
  Ranges bytes_of_state(std::size_t row) const;
  void clear_state(std::size_t row) const;
  /// The memory that its pages and states need to cross the bus.
  Transfers::Sizes transfer_sizes(const sdk::Limits& limits) const;

 private:
  void declare_attention(const sdk::Graph& graph, sdk::Value index, Place place,
                         const sdk::Limits& limits);
  void declare_recurrence(const sdk::Graph& graph, sdk::Value index, Place place);
  void declare_masks(const sdk::Graph& graph, const std::vector<Place>& places);

  ByPlace<TensorSet> sets_;
  ByPool<TokenRows> pools_;
  std::uint32_t window_ = 0;
  std::size_t slots_;
  std::uint32_t journal_rows_;
  ByPlace<std::uint64_t> state_bytes_{};
  std::map<sdk::Value, Recurrence> recurrences_;
  ByPlace<ggml_tensor*> masks_{};
};

}  // namespace reprise::ggml
