// Parts of a graph that run by themselves, on any backend. What a part reads from outside comes
// from `embed` nodes, whose tables have a row for each token. So it asks nothing of a backend that
// the whole model does not: no taps, and no `input` op.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <reprise/graph.hpp>
#include <vector>

namespace reprise::compare {

/// A node's results, token after token.
using Rows = std::shared_ptr<const std::vector<float>>;

/// Some nodes of a graph, in its order. The last one gives the result.
struct Piece {
  std::vector<sdk::Value> nodes;
  std::vector<sdk::Value> given;  ///< The nodes outside it whose rows it reads.
};

/// Returns whether a node gives numbers of experts or of blocks. No table can stand for such a one,
/// since its readers depend on its attributes.
bool chooses(const sdk::Node& node);

/// Returns `last`, and all that it depends on up to the nodes that are given. Whatever `is_given`
/// says, a node that chooses is never given, and one that reads the token's id always is.
Piece cut(const sdk::Graph& graph, sdk::Value last,
          const std::function<bool(sdk::Value)>& is_given);
/// Returns the least piece that has this node.
Piece cut_alone(const sdk::Graph& graph, sdk::Value node);

/// Returns a graph without nodes, for parts of `whole`.
sdk::Graph empty_like(const sdk::Graph& whole);

/// Appends to `part` a node that gives row i for the token i. It counts to the last layer of
/// `whole`, so that a KV quantizer that goes by layer sees as many as the model has.
sdk::Value append_table(sdk::Graph& part, const sdk::Graph& whole, const Rows& rows,
                        std::uint32_t width);

/// Returns the piece as a graph, with `inputs` in place of its given nodes. Unless there are none,
/// it must be fed the tokens 0, 1, 2 and so on. The tensors of `whole` must outlive it.
sdk::Graph graph_of(const sdk::Graph& whole, const Piece& piece, const std::vector<Rows>& inputs);

}  // namespace reprise::compare
