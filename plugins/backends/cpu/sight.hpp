#pragma once

#include <algorithm>
#include <numeric>
#include <span>

#include "stage.hpp"

namespace reprise::cpu {

/// Which tokens an attention node's rows see. A row sees a range of places, and neither end of it
/// comes before that of an earlier row. A place is a position in the sequence; but in sparse
/// attention the places are the selected blocks' tokens, and then the unfinished block's.
class Sight {
 public:
  Sight(const sdk::Graph& graph, const sdk::Node& node)
      : window_(node.integer("window", INT32_MAX)),
        is_mutual_(node.op == "mutual_attention"),
        looks_ahead_(node.integer("lookahead", 0) != 0) {
    if (node.op != "sparse_attention") return;
    const sdk::Node& select = graph.nodes[node.inputs[3]];
    block_ = select.integer("block");
    budget_ = block_ * select.width;
  }

  bool is_sparse() const { return block_ > 0; }

  std::size_t begin(const Row& row) const {
    return std::max<std::size_t>(row.position + 1, window_) - window_;
  }
  std::size_t end(const Row& row) const {
    const std::size_t length = row.position + 1;
    if (is_mutual_) return row.feed->tokens.size();
    if (is_sparse()) return std::min(length, budget_ + length % block_);
    return length + (looks_ahead_ && row.feed->lookahead ? row.feed->lookahead[row.offset] : 0);
  }

  /// The positions of a row's places from `first` on. In sparse attention `selected` is its row of
  /// the select node.
  void positions(const Row& row, const float* selected, std::size_t first,
                 std::span<std::uint32_t> found) const {
    std::iota(found.begin(), found.end(), first);
    const std::size_t length = row.position + 1;
    if (!is_sparse() || end(row) == length) return;
    // A block divides a span.
    for (std::size_t i = 0; i < found.size(); i += block_) {
      const std::size_t number = first + i < budget_
                                     ? static_cast<std::size_t>(selected[(first + i) / block_])
                                     : length / block_;
      std::iota(&found[i], found.data() + std::min(i + block_, found.size()), number * block_);
    }
  }

  /// The most spans that neighbouring rows of one step see between them.
  std::size_t most_spans(const sdk::Limits& limits) const {
    const std::size_t seen =
        is_sparse() ? budget_ + block_ : window_ + limits.step_tokens + kSpanTokens;
    return divide_up(std::min<std::size_t>(seen, limits.context), kSpanTokens);
  }

 private:
  std::size_t window_;
  bool is_mutual_;
  bool looks_ahead_;
  std::size_t block_ = 0;
  std::size_t budget_ = 0;  ///< The tokens in all the blocks that may be selected.
};

}  // namespace reprise::cpu
