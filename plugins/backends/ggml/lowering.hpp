// One step of our graph as a program of ggml's ops.
//
// Ops are written in the order and the shapes that ggml's backends recognise and fuse. After the
// last op that looks at other tokens, only the rows with outputs are computed: the head is the
// largest product, and only those logits cross the bus.
#pragma once

#include <span>

#include "layout.hpp"
#include "program.hpp"
#include "shape.hpp"

namespace reprise::ggml {

/// A tensor that inputs.cpp fills before each run.
///
/// The rows of a zone have addresses: the pages of the launch's first feed in their order, then
/// those of the next, and last all others. So what a token sees is one range of addresses.
struct Input {
  /// In the order of their kinds, by which inputs.cpp tells them apart.
  enum Sort : std::uint8_t {
    // For each token of the step:
    kTokens,
    kTokenValues,   ///< Of a token node, whose stand-in is `detail`.
    kPositions,     ///< On the axis `detail`.
    kPlaces,        ///< Positions on all axes, as floats.
    kGrowth,        ///< The factor of scale_by_position, whose period is `detail`.
    kRows,          ///< Of the input node.
    kEmbeddings,    ///< Those that feeds give, and zeros for the other tokens.
    kFromTable,     ///< 1 for those other tokens.
    kPoolRows,      ///< Where its key and value go.
    kJournalRows,   ///< Where it waits for `keep`.
    kRowsOfRuns,    ///< Its row among those of all launches of recurrence.
    kWanted,        ///< The tokens that have outputs.
    kJoined,        ///< The `detail` rows that it joins.
    kWantedJoined,  ///< The same for only the wanted ones.
    kBlockEnds,     ///< The step's row of its feed's last token in its block of `detail` tokens.
    kBlockRows,     ///< Where that block's key goes.
    // For each token of a launch of attention:
    kSightBegins,   ///< The first address that it sees,
    kSightEnds,     ///< and the one after the last.
    kTextBegins,    ///< The same for mutual attention,
    kTextEnds,      ///< whose addresses are the launch's own rows.
    kFirstBlocks,   ///< The address of its sequence's first block, in blocks.
    kEndedBlocks,   ///< How many blocks end by it.
    kOwnBlock,      ///< The number of its block, in every column.
    kGatheredMask,  ///< Over the selected blocks, and then its own.
    // For the zone of such a launch:
    kPageAddresses,   ///< Of each page.
    kBlockAddresses,  ///< Of each block, in blocks.
    kBlockPlaces,     ///< For each of those addresses, the block.
    // For each run of a launch of recurrence:
    kRunRows,        ///< The rows that it takes.
    kRunIsReal,      ///< 1 for each of them, but 0 for those that pad it.
    kLatestRows,     ///< The last `detail` real ones, counted from as many before its first.
    kStatesRead,     ///< The row of the states that it starts from,
    kStatesWritten,  ///< and the one that it writes.
    // For each page that moves:
    kMovedFrom,
    kMovedTo,
  };
  Sort sort;
  std::uint32_t detail = 0;
  std::uint32_t launch = 0;
  Pool pool = kTokenPool;
  std::uint32_t reach = 0;  ///< A window, or 0 for none; or how many blocks are selected.
  bool looks_ahead = false;
  float slope = 0;
  Place place = kDevice;  ///< `Lowering::input` sets it.

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the comparison's own zero for a pointer.
  auto operator<=>(const Input&) const = default;
};

class Lowering {
 public:
  Lowering(const Layout& layout, const Shape& shape);

  Program& program() { return program_; }
  /// Of a replay, it has only the launch; of a move, nothing.
  const StepShape& shape() const { return shape_; }
  /// Each tensor that was made, and the node that it serves.
  const std::vector<std::pair<ggml_tensor*, sdk::Value>>& owners() const { return owners_; }
  const std::map<Input, ggml_tensor*>& inputs() const { return inputs_; }
  /// The wanted rows; null if there are none.
  ggml_tensor* logits() const { return logits_; }
  ggml_tensor* tap(sdk::Value node) const { return taps_.at(node); }
  /// For each token, the sum of its last attention's row; null if the graph has no attention.
  ggml_tensor* attention_sums() const { return attention_sums_; }

 private:
  using Tensors = std::vector<ggml_tensor*>;

  using Made = Program::Made;

  /// Contiguous, with tokens outermost, in whatever shape its op gave.
  struct Lowered {
    Made rows;    ///< Of a route, the shares.
    Made ids;     ///< Only of a route.
    Made wanted;  ///< The wanted ones of whole rows, once they are asked for.
  };
  struct Advanced {
    ggml_tensor* output;
    ggml_tensor* state;
  };

  // Building the graph: lowering.cpp.
  void lower_all(const StepShape& shape);
  void enter(sdk::Value index);
  void claim_tensors();
  ggml_tensor* lower();
  ggml_tensor* rows_of(sdk::Value index, bool whole);
  ggml_tensor* input(Input which, ggml_type type, std::int64_t columns, std::int64_t rows = 1);
  ggml_tensor* reinterpreted(ggml_tensor* x, ggml_type type, std::int64_t columns,
                             std::int64_t rows) const;
  ggml_tensor* shaped(ggml_tensor* x, std::int64_t columns, std::int64_t rows,
                      std::int64_t planes = 1) const;
  ggml_tensor* dense(ggml_tensor* view) const;
  ggml_tensor* some_rows(ggml_tensor* x, std::int64_t first, std::int64_t count) const;
  ggml_tensor* stacked(const Tensors& parts, int axis = 1) const;
  ggml_tensor* sum_of_runs(ggml_tensor* runs);

  ggml_context* c() const { return program_.context(); }
  const sdk::Node& node() const { return layout_.graph.nodes[index_]; }
  const Tensors& weights() const { return weights_; }
  std::int64_t input_width(std::size_t which) const {
    return layout_.graph.input_width(node(), which);
  }
  /// The present node's input, in any shape; as a matrix; and as heads of `size`.
  ggml_tensor* any(std::size_t which) { return rows_of(node().inputs[which], whole_[index_]); }
  ggml_tensor* matrix(std::size_t which);
  ggml_tensor* heads(std::size_t which, std::int64_t size);
  /// The experts that an input has chosen.
  ggml_tensor* ids(std::size_t which) { return program_.carry(values_[node().inputs[which]].ids); }

  // lower_rows.cpp
  ggml_tensor* embed();
  ggml_tensor* given();
  ggml_tensor* token();
  ggml_tensor* position();
  ggml_tensor* matmul();
  ggml_tensor* head_matmul();
  ggml_tensor* add();
  ggml_tensor* mul();
  ggml_tensor* dot();
  ggml_tensor* repeat();
  ggml_tensor* mean();
  ggml_tensor* concat();
  ggml_tensor* sigmoid();
  ggml_tensor* tanh();
  ggml_tensor* signed_root();
  ggml_tensor* clamp();
  ggml_tensor* scale();
  ggml_tensor* scale_by_position();
  ggml_tensor* swiglu();
  ggml_tensor* sigmoid_gate();
  ggml_tensor* gelu();
  ggml_tensor* slice();
  ggml_tensor* rms_norm();
  ggml_tensor* layer_norm();
  ggml_tensor* rope();
  ggml_tensor* lookup();
  ggml_tensor* resample();
  ggml_tensor* join();

  // lower_host_ops.cpp
  /// False, having done nothing, for a node that is to be made of ggml's ops.
  bool lower_on_host(sdk::Value index);
  /// The present node's matrices on the card, for just the present stage.
  ggml_tensor* unpacked(const ggml_tensor* matrices);

  // lower_experts.cpp
  ggml_tensor* route();
  ggml_tensor* indexed_matmul();
  ggml_tensor* indexed_rows();
  ggml_tensor* mix();

  // lower_attention.cpp
  ggml_tensor* attention();
  ggml_tensor* mutual_attention();
  ggml_tensor* rotated(ggml_tensor* x, bool is_value) const;
  Pool pool() const;
  void append_to_pool(const Tensors& parts);
  ggml_tensor* gaps(ggml_tensor* numbers, ggml_tensor* bounds, float most) const;
  ggml_tensor* mask(Input key, const std::function<Tensors()>& addresses_begins_ends);
  ggml_tensor* attend_in_place(ggml_tensor* queries, const Tensors& parts, std::uint32_t launch);
  ggml_tensor* attend_mutually(const Tensors& own, std::int64_t size, std::uint32_t launch);
  ggml_tensor* attend(ggml_tensor* queries, ggml_tensor* keys, ggml_tensor* values,
                      ggml_tensor* mask);

  // lower_selection.cpp
  ggml_tensor* select();
  ggml_tensor* counting(std::int64_t columns, std::int64_t rows) const;
  ggml_tensor* select_in_zone(ggml_tensor* index, ggml_tensor* queries, std::uint32_t launch);
  ggml_tensor* block_scores(ggml_tensor* keys, ggml_tensor* queries);
  ggml_tensor* highest(ggml_tensor* scores, ggml_tensor* numbers, std::int64_t count) const;
  ggml_tensor* attend_gathered(ggml_tensor* queries, ggml_tensor* selected, const Tensors& parts,
                               std::uint32_t launch);

  // lower_recurrence.cpp
  void lower_all(const ReplayShape& shape);
  ggml_tensor* over_latest();
  ggml_tensor* gated_delta();
  ggml_tensor* recur(const Tensors& rows);
  Advanced launch_runs(const Tensors& rows, ggml_tensor* states, std::uint32_t launch);
  Advanced advance_latest(ggml_tensor* rows, ggml_tensor* state, std::uint32_t launch);
  Advanced advance_delta(Tensors rows, ggml_tensor* state, std::uint32_t launch);
  ggml_tensor* mix_taps(ggml_tensor* all, std::int64_t count);

  // lower_moves.cpp
  void lower_all(const MoveShape& shape);
  /// Writes dense rows of floats into others. Whatever reads the result comes after that.
  ggml_tensor* scatter(ggml_tensor* all, ggml_tensor* rows, ggml_tensor* places) const;

  const Layout& layout_;
  StepShape shape_;
  std::int64_t tokens_ = 0;
  std::int64_t outputs_ = 0;
  Program program_;

  std::vector<bool> whole_;  ///< Nodes that have a row for each token, not only the wanted ones.
  std::vector<Lowered> values_;
  sdk::Value index_ = 0;    ///< The node that is being lowered,
  std::int64_t count_ = 0;  ///< its rows,
  Tensors weights_;         ///< and its weights, in the place where it runs.

  std::vector<std::pair<ggml_tensor*, sdk::Value>> owners_;
  std::map<Input, Made> masks_;  ///< Layers share them.
  std::map<Input, ggml_tensor*> inputs_;
  std::map<sdk::Value, ggml_tensor*> taps_;
  ggml_tensor* logits_ = nullptr;
  ggml_tensor* attention_sums_ = nullptr;
};

}  // namespace reprise::ggml
