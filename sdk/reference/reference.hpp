// Every op of graph.h, computed the slow and obvious way in doubles. `reprise check` holds backends
// to these results, and backend.cpp makes a whole backend of them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <reprise/graph.hpp>
#include <span>
#include <vector>

namespace reprise::check {

/// Some neighbouring tokens of a sequence; see reprise_feed.
struct ReferenceFeed {
  std::span<const std::int32_t> tokens;
  const float* inputs = nullptr;
  std::int32_t position_offset = 0;
  const std::int32_t* positions = nullptr;
  const std::uint32_t* lookahead = nullptr;
  const float* const* embeddings = nullptr;
  std::size_t first_row = 0;  ///< The last node gives its rows only from this one on.
};

/// A graph with its weights as floats. It reads no tensor after it is made, but for n-gram tables.
class Reference {
 public:
  /// A row for each token.
  using Table = std::vector<std::vector<double>>;

  /// What a sequence's earlier tokens have left. As it stands, there are none.
  struct Past {
    std::size_t tokens = 0;
    /// Those of the recurrent nodes, one after another: state_size() values, or none for zeros.
    std::vector<double> states = {};
    /// Takes the feed's rows of one of a node's kept_inputs, and returns the rows of all tokens as
    /// they are kept. Without it, there are no earlier tokens and nothing is rounded.
    std::function<Table(sdk::Value node, std::size_t input, const Table& rows)> keep = {};
  };

  explicit Reference(sdk::Graph graph);

  /// Returns the rows of every node for the feed's tokens, and moves `past` on by those.
  std::vector<Table> run(const ReferenceFeed& feed, Past& past) const;

  /// Returns how many of a node's inputs after the first it keeps for every token.
  static std::size_t kept_inputs(const sdk::Node& node);
  /// Returns the number of values in a node's recurrent state.
  static std::size_t state_size(const sdk::Graph& graph, const sdk::Node& node);

  struct Weights;

 private:
  sdk::Graph graph_;
  std::vector<std::vector<std::shared_ptr<const Weights>>> weights_;  ///< By node.
  std::vector<std::size_t> state_offsets_ = {0};                      ///< By node, then the end.
};

using Dequantizer = std::function<std::vector<float>(const sdk::Tensor&)>;

/// Returns the rows of the graph's last node, for a whole sequence.
std::vector<float> reference_rows(const sdk::Graph& graph, const ReferenceFeed& feed,
                                  const Dequantizer& unused = {});

}  // namespace reprise::check
