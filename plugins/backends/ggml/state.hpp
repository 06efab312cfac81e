// What sequences keep, in each node's place: one pool of keys and values, another for windows if
// they are kept apart, and slots for recurrent states.
#pragma once

#include <map>
#include <reprise/backend.hpp>

#include "tensor_set.hpp"
#include "token_rows.hpp"

namespace reprise::ggml {

/// One recurrent node's part of a slot.
struct Recurrence {
  ggml_tensor* state;
  /// The state before the present step. A step writes over `state` node by node, and a device can
  /// fail between any two, for instance when its driver runs out of memory.
  ggml_tensor* backup;
  /// The node's inputs for the rows that wait for `keep`. That costs far less than a state for each
  /// tentative token.
  std::vector<ggml_tensor*> journal;
};

class State {
 public:
  /// Only declares it. Throws for a quantizer that ggml does not have.
  State(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits,
        const std::vector<Place>& places);

  void allocate();
  void pretend();

  std::uint64_t pool_tokens() const { return pool_tokens_; }
  std::uint64_t window_tokens() const { return window_tokens_; }
  /// The longest of the window group; 0 if there is none.
  std::uint32_t window() const { return window_; }
  std::uint64_t window_token_bytes() const { return window_token_bytes_; }
  /// 0 for a dense model.
  std::size_t slots() const { return slots_.size(); }
  std::uint32_t journal_rows() const { return journal_rows_; }
  std::uint64_t token_bytes(Place place) const { return token_bytes_[place]; }
  std::uint64_t state_bytes(Place place) const { return state_bytes_[place]; }
  std::uint64_t state_bytes() const { return state_bytes_[kDevice] + state_bytes_[kHost]; }
  /// Journals, backups, the spare page and padding. Only before `allocate`.
  std::uint64_t other_bytes(Place place) const;

  /// What nodes keep of every token: keys and values, a latent, or parts of blocks' keys. Of
  /// attention nodes that share them, only `sdk::kv_owner` has any.
  const TokenRows& tokens() const { return tokens_; }
  /// The keys and values of the window group, with one page more than `window_tokens`.
  const TokenRows& windows() const { return windows_; }
  const std::map<sdk::Value, Recurrence>& slot(std::size_t index) const { return slots_[index]; }

  void read_slot(std::size_t index, void* bytes) const;
  void write_slot(std::size_t index, const void* bytes) const;
  void clear_slot(std::size_t index) const;
  /// Copies the backups of a slot over its states.
  void restore_slot(std::size_t index) const;

 private:
  void declare_rows(sdk::Value index, Place place, ggml_type type, std::int64_t width);
  void declare_window(sdk::Value index, std::uint32_t window, ggml_type type, std::int64_t width);
  void declare_recurrence(const sdk::Graph& graph, sdk::Value index, Place place);

  ByPlace<TensorSet> sets_;
  std::uint64_t pool_tokens_;
  std::uint64_t window_tokens_;
  std::uint32_t window_ = 0;
  std::uint64_t window_token_bytes_ = 0;
  std::uint32_t journal_rows_;
  ByPlace<std::uint64_t> token_bytes_{};
  ByPlace<std::uint64_t> state_bytes_{};
  TokenRows tokens_;
  TokenRows windows_;
  std::vector<std::map<sdk::Value, Recurrence>> slots_;
};

}  // namespace reprise::ggml
