// This backend's kernels, fusions and threads for another backend, which leaves some of a graph's
// nodes on the processor. A node's result has the same bits as it has in a Model.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "options.hpp"
#include "stage.hpp"

namespace reprise::cpu {

/// Holds some subgraphs of one graph, with each matrix once. They share the workers and the memory
/// of their rows, so one thread uses it at a time, and finishes with one subgraph before the next.
class SubgraphRunner {
 public:
  struct Sizes {
    std::size_t weight_bytes;
    std::size_t scratch_bytes;
  };
  /// Some bytes of a node's matrices, and their offset among all.
  using Receiver = Callback<std::span<const std::byte>, std::size_t>;

  /// Whether a subgraph may have the node: it reads no other token's row, and the kernels take its
  /// sizes. The node is one that this backend's ops cover.
  static bool takes(const sdk::Node& node);

  /// Reads no weights. Matrices that `lent` has too, by name, type and shape, are left out.
  static Sizes plan(const sdk::Graph& graph, std::span<const Subgraph> subgraphs,
                    const Options& options, const std::optional<sdk::Graph>& lent = {});

  /// Reads the weights, and afterwards only the tables of ngram_embed nodes. `lender` outlives
  /// this, and the tensors of its graph are still valid.
  SubgraphRunner(const sdk::Graph& graph, std::span<const Subgraph> subgraphs,
                 const Options& options, const SubgraphRunner* lender = nullptr);

  /// Where the caller writes one of a subgraph's inputs before a run, and reads an output after it.
  /// A route's ids must be those of experts.
  FloatRows input(std::size_t subgraph, std::size_t which) const {
    return bound_[subgraph].inputs[which];
  }
  FloatRows output(std::size_t subgraph, std::size_t which) const {
    return bound_[subgraph].outputs[which];
  }
  /// The rows need no sequence; and a feed only for ops that read tokens or positions. Throws if
  /// they are too many, or a token or a table cannot be read.
  void run(std::size_t subgraph, Rows rows) const;

  /// Gives a node's matrices back as their tensors stored them, one after the other and in pieces.
  /// `receive` is called on this thread, with one half of `staging` while the other workers fill
  /// the other half. A half has room for kPanelRows rows at least.
  void unpack(sdk::Value node, std::span<std::byte> staging, Receiver receive) const;

 private:
  struct Bound {
    std::vector<Stage> stages;
    std::vector<FloatRows> inputs;
    std::vector<FloatRows> outputs;
    std::size_t rows;
  };

  /// The subgraphs' nodes. Those that they read are not there, so only their weights are of use.
  sdk::Graph held_;
  std::shared_ptr<const Workers> workers_;
  Weights weights_;
  Region buffers_;
  Region scratch_;
  std::vector<Bound> bound_;
  std::map<sdk::Value, std::vector<Matrix>> matrices_;
};

}  // namespace reprise::cpu
