// One step of our graph as a graph of ggml's ops.
//
// Ops are written in the order and the shapes that ggml's backends recognise and fuse. After the
// last op that looks at other tokens, only the rows with outputs are computed: the head is the
// largest product, and only those logits cross the bus.
#pragma once

#include <deque>
#include <span>

#include "layout.hpp"
#include "shape.hpp"
#include "table_reader.hpp"

namespace reprise::ggml {

/// A tensor that inputs.cpp fills before each run.
struct Input {
  enum Sort : std::uint8_t {
    kTokens,
    kTokenValues,   ///< Of a token node, whose stand-in is `detail`.
    kPositions,     ///< On the axis `detail`.
    kPlaces,        ///< Positions on all axes, as floats.
    kGrowth,        ///< The factor of scale_by_position, whose period is `detail`.
    kRows,          ///< Of the input node.
    kEmbeddings,    ///< Those that feeds give, and zeros for the other tokens.
    kFromTable,     ///< 1 for those other tokens.
    kPoolRows,      ///< Where each token's key and value go.
    kMask,          ///< Of the feed `detail`, over the rows that it reads.
    kWanted,        ///< The tokens that have outputs.
    kJoined,        ///< For each token, the `detail` rows that it joins.
    kWantedJoined,  ///< The same for only the wanted ones.
    // For each token, with blocks of `detail` tokens:
    kBlockEnds,     ///< The step's row of its feed's last token in its block.
    kBlockRows,     ///< Where its block's key goes.
    kEndedBlocks,   ///< How many blocks end by it.
    kOwnBlock,      ///< The number of its block, in every column.
    kGatheredMask,  ///< Over the selected blocks, and then its own.
  };
  Sort sort;
  std::uint32_t detail = 0;
  std::uint32_t reach = 0;  ///< A mask's window, or 0 for none; or how many blocks are selected.
  bool looks_ahead = false;
  bool is_apart = false;  ///< A mask or rows of the window group's pool.
  float slope = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the comparison's own zero for a pointer.
  auto operator<=>(const Input&) const = default;
};

class Lowering {
 public:
  Lowering(const Layout& layout, StepShape shape);
  Lowering(const Layout& layout, Replay replay);
  Lowering(const Layout& layout, const Backup& backup);

  ggml_cgraph* graph() const { return graph_; }
  /// A bound on its ops, and on its other tensors.
  std::size_t size() const { return owners_.size() + extra_leaves_ + 1; }
  const StepShape& shape() const { return shape_; }
  /// Each tensor that was made, and the node that it serves.
  const std::vector<std::pair<ggml_tensor*, sdk::Value>>& owners() const { return owners_; }
  const std::map<Input, ggml_tensor*>& inputs() const { return inputs_; }
  /// The wanted rows; null if there are none.
  ggml_tensor* logits() const { return logits_; }
  ggml_tensor* tap(sdk::Value node) const { return taps_.at(node); }
  /// After a run: throws if a table could not be read in it.
  void check_reads();

 private:
  using Tensors = std::vector<ggml_tensor*>;

  /// Contiguous, with tokens outermost, in whatever shape its op gave.
  struct Lowered {
    ggml_tensor* rows = nullptr;    ///< Of a route, the shares.
    ggml_tensor* ids = nullptr;     ///< Only of a route.
    ggml_tensor* wanted = nullptr;  ///< The wanted ones of whole rows, once they are asked for.
  };
  struct Advanced {
    ggml_tensor* output;
    ggml_tensor* state;
  };

  // Building the graph: lowering.cpp.
  void find_whole_nodes();
  void enter(sdk::Value index);
  void claim_tensors();
  void finish();
  ggml_tensor* lower();
  ggml_tensor* output(ggml_tensor* tensor);
  ggml_tensor* rows_of(sdk::Value index, bool whole);
  ggml_tensor* input(Input which, ggml_type type, std::int64_t columns, std::int64_t rows = 1);
  ggml_tensor* by_token(Input which, std::int64_t columns, ggml_type type = GGML_TYPE_F32);
  ggml_tensor* shaped(ggml_tensor* x, std::int64_t columns, std::int64_t rows,
                      std::int64_t planes = 1) const;
  ggml_tensor* dense(ggml_tensor* view) const;
  ggml_tensor* some_rows(ggml_tensor* x, std::int64_t first, std::int64_t count) const;
  ggml_tensor* stacked(const Tensors& parts, int axis = 1) const;
  ggml_tensor* sum_of_runs(ggml_tensor* runs);

  ggml_context* c() const { return context_.get(); }
  const sdk::Node& node() const { return layout_.graph.nodes[index_]; }
  const Tensors& weights() const { return layout_.weights.of(index_); }
  std::int64_t input_width(std::size_t which) const {
    return layout_.graph.input_width(node(), which);
  }
  /// The present node's input, in any shape; as a matrix; and as heads of `size`.
  ggml_tensor* any(std::size_t which) { return rows_of(node().inputs[which], whole_[index_]); }
  ggml_tensor* matrix(std::size_t which);
  ggml_tensor* heads(std::size_t which, std::int64_t size);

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
  ggml_tensor* custom();
  ggml_tensor* ngram_embed();

  // lower_experts.cpp
  ggml_tensor* route();
  ggml_tensor* indexed_matmul();
  ggml_tensor* indexed_rows();
  ggml_tensor* mix();

  // lower_attention.cpp
  ggml_tensor* attention();
  ggml_tensor* mutual_attention();
  ggml_tensor* rotated(ggml_tensor* x) const;
  bool is_apart() const;
  void append_to_pool(const Tensors& pool);
  ggml_tensor* attend_in_place(ggml_tensor* queries, const Tensors& pool, std::uint32_t feed_index);
  ggml_tensor* attend(ggml_tensor* queries, ggml_tensor* keys, ggml_tensor* values,
                      ggml_tensor* mask);

  // lower_selection.cpp
  ggml_tensor* select();
  ggml_tensor* counting(std::int64_t columns, std::int64_t rows) const;
  ggml_tensor* is_below(ggml_tensor* numbers, ggml_tensor* bounds) const;
  ggml_tensor* block_scores(ggml_tensor* keys, ggml_tensor* queries, ggml_tensor* ended);
  ggml_tensor* highest(ggml_tensor* scores, std::int64_t count) const;
  ggml_tensor* attend_gathered(ggml_tensor* queries, const Tensors& pool, const FeedShape& feed,
                               std::int64_t first);

  // lower_recurrence.cpp
  ggml_tensor* over_latest();
  ggml_tensor* gated_delta();
  ggml_tensor* recur(const Tensors& rows);
  Advanced advance_rows(ggml_tensor* rows, ggml_tensor* state);
  Advanced advance(const Tensors& rows, ggml_tensor* state);

  const Layout& layout_;
  StepShape shape_;
  std::int64_t tokens_ = 0;
  std::int64_t outputs_ = 0;
  Owned<ggml_context> context_;
  Owned<ggml_context> graph_context_;
  ggml_cgraph* graph_ = nullptr;

  std::vector<bool> whole_;  ///< Nodes that have a row for each token, not only the wanted ones.
  std::vector<Lowered> values_;
  sdk::Value index_ = 0;    ///< The node that is being lowered,
  std::int64_t count_ = 0;  ///< and its rows.
  Tensors roots_;           ///< What is computed, in order, with all that it needs.

  std::vector<std::pair<ggml_tensor*, sdk::Value>> owners_;
  std::size_t extra_leaves_ = 0;  ///< For a graph that reads more tensors than it makes.
  std::map<Input, ggml_tensor*> inputs_;
  std::map<sdk::Value, ggml_tensor*> taps_;
  std::deque<TableReader> readers_;
  ggml_tensor* logits_ = nullptr;
};

/// inputs.cpp: for a graph that has its memory, and feeds that have not yet advanced.
void fill_inputs(const Lowering& step, std::span<const sdk::Feed> feeds);

}  // namespace reprise::ggml
