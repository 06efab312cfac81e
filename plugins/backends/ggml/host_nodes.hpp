// The nodes that stay on the host, on the kernels and the threads of the cpu backend. The ggml that
// packages bring has no vector instructions, so its CPU backend gets only what those cannot run.
//
// Neighbouring nodes form a subgraph, which is one stage of a program. Their matrices are held only
// in the kernels' own layout. For a long prompt they are unpacked on their way to the card: to read
// the checkpoint again would take the disk's time, or a second copy in the system's cache, and a
// backend may not use its tensors after the load.
#pragma once

#include <optional>
#include <reprise/backend.hpp>

#include "../cpu/subgraph.hpp"
#include "device.hpp"

namespace reprise::cpu {
class SubgraphRunner;
}

namespace reprise::ggml {

struct Placement;
struct Given;

/// Whether a node in this place runs on those kernels.
bool is_host_node(const sdk::Node& node, Place place);

class HostNodes {
 public:
  /// A value that comes in or goes out, in dense tensors of the host.
  struct Crossing {
    ggml_tensor* rows;  ///< Of a route, the shares.
    ggml_tensor* ids;   ///< Only of a route.
    bool is_whole;      ///< Whether it has a row for each token, or for each output.
  };
  /// One subgraph in one program.
  struct Call {
    std::size_t subgraph;
    std::vector<Crossing> inputs;
    std::vector<Crossing> outputs;
  };

  /// Reads no weights. The device and the graph outlive it.
  HostNodes(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits,
            const Placement& placement);
  HostNodes(const HostNodes&) = delete;
  HostNodes& operator=(const HostNodes&) = delete;
  ~HostNodes();

  const std::vector<cpu::Subgraph>& subgraphs() const { return subgraphs_; }
  std::optional<std::size_t> subgraph_of(sdk::Value node) const { return subgraph_of_[node]; }
  /// From so many rows on, the subgraphs that may visit the card do so; nothing if there are none.
  std::optional<std::uint32_t> rows_to_visit() const { return rows_to_visit_; }
  bool visits(std::size_t subgraph, std::int64_t rows) const {
    return may_visit_[subgraph] && rows >= *rows_to_visit_;
  }

  /// What `load` takes of the host's memory. The limits are those that it was made with.
  std::uint64_t bytes(const sdk::Limits& limits) const;
  /// Reads the weights, but for those that `lender` holds. It starts threads only if it has nodes.
  void load(const HostNodes* lender);

  /// Computes the rows of the feeds' tokens. Those that pad a step become copies of the last.
  void run(const Call& call, const Given& given) const;
  /// Writes a node's matrices to a tensor of the card, in ggml's blocks.
  void send(sdk::Value node, ggml_tensor* to) const;

 private:
  void cut(const sdk::Limits& limits, const Placement& placement);
  void connect(const sdk::Limits& limits);
  void plan_visits(const sdk::Limits& limits, const Placement& placement);

  const Device& device_;
  const sdk::Graph& graph_;
  std::vector<cpu::Subgraph> subgraphs_;
  std::vector<std::optional<std::size_t>> subgraph_of_;
  std::vector<bool> may_visit_;
  std::optional<std::uint32_t> rows_to_visit_;
  std::uint64_t staging_bytes_ = 0;
  std::unique_ptr<cpu::SubgraphRunner> runner_;
  Owned<ggml_backend_buffer> staging_;
};

}  // namespace reprise::ggml
