#include "subgraph_runner.hpp"

#include <algorithm>
#include <array>
#include <reprise/ops.hpp>

namespace reprise::cpu {
namespace {

sdk::Graph nodes_of(const sdk::Graph& graph, std::span<const Subgraph> subgraphs) {
  sdk::Graph some;
  for (const Subgraph& subgraph : subgraphs) {
    for (const sdk::Value index : subgraph.nodes) some.nodes.push_back(graph.nodes[index]);
  }
  return some;
}

sdk::Limits borrowing_from(std::optional<sdk::Graph> lent) {
  sdk::Limits limits{};
  limits.lender_graph = std::move(lent);
  return limits;
}

std::vector<Schedule> schedules_of(const sdk::Graph& graph, std::span<const Subgraph> subgraphs,
                                   const Options& options) {
  std::vector<Schedule> schedules;
  schedules.reserve(subgraphs.size());
  for (const Subgraph& subgraph : subgraphs) {
    schedules.push_back(
        make_schedule(graph, subgraph, *options.instruction_set.kernels, options.threads));
  }
  return schedules;
}

std::size_t most_buffer_bytes(const std::vector<Schedule>& schedules) {
  std::size_t most = 0;
  for (const Schedule& schedule : schedules) most = std::max(most, schedule.buffer_bytes);
  return most;
}

}  // namespace

bool SubgraphRunner::takes(const sdk::Node& node) {
  constexpr std::array kAcrossRows = {"select", "convolution", "recent", "gated_delta", "join"};
  if (node.op.ends_with("attention") || std::ranges::count(kAcrossRows, node.op) > 0) return false;
  const bool has_experts = node.op == "indexed_matmul" || node.op == "head_matmul";
  return !has_experts || node.weights[0].shape().rbegin()[1] % kPanelRows == 0;
}

SubgraphRunner::Sizes SubgraphRunner::plan(const sdk::Graph& graph,
                                           std::span<const Subgraph> subgraphs,
                                           const Options& options,
                                           const std::optional<sdk::Graph>& lent) {
  const sdk::Graph held = nodes_of(graph, subgraphs);
  const std::vector<Schedule> schedules = schedules_of(graph, subgraphs, options);
  std::size_t stages = 0;
  for (const Schedule& schedule : schedules) stages += schedule.stages.size();
  const std::size_t weight_bytes = Weights::bytes_for(held, borrowing_from(lent));
  return {weight_bytes,
          most_buffer_bytes(schedules) + cut_bytes(weight_bytes, stages, options.threads) +
              expert_scratch_bytes(held, *options.instruction_set.kernels, options.threads)};
}

SubgraphRunner::SubgraphRunner(const sdk::Graph& graph, std::span<const Subgraph> subgraphs,
                               const Options& options, const SubgraphRunner* lender)
    : held_(nodes_of(graph, subgraphs)),
      workers_(options.workers(lender != nullptr ? lender->workers_ : nullptr)),
      weights_(held_, borrowing_from(lender != nullptr ? lender->held_ : sdk::Graph()),
               lender != nullptr ? &lender->weights_ : nullptr, *workers_),
      buffers_(most_buffer_bytes(schedules_of(graph, subgraphs, options))),
      scratch_(expert_scratch_bytes(held_, *options.instruction_set.kernels, options.threads)) {
  const Kernels& kernels = *options.instruction_set.kernels;
  const StateLayout no_state({}, {}, kernels);
  std::vector<Replay> no_replays;
  for (const Subgraph& subgraph : subgraphs) {
    const Schedule schedule = make_schedule(graph, subgraph, kernels, options.threads);
    const Bindings bindings{graph,     schedule,        weights_,        no_state, kernels,
                            *workers_, buffers_.data(), scratch_.data(), 0};
    Bound own{make_stages(bindings, no_replays), {}, {}, subgraph.rows};
    for (const std::size_t buffer : schedule.inputs) own.inputs.push_back(bindings.floats(buffer));
    for (const std::size_t buffer : schedule.outputs)
      own.outputs.push_back(bindings.floats(buffer));
    bound_.push_back(std::move(own));
    for (const sdk::Value index : subgraph.nodes) {
      for (const sdk::Tensor& tensor : sdk::matrices_of(graph.nodes[index]))
        matrices_[index].push_back(weights_.matrix(tensor));
    }
  }
}

void SubgraphRunner::run(std::size_t subgraph, Rows rows) const {
  if (rows.size() > bound_[subgraph].rows)
    throw sdk::Failure("a step passes the limits that the model was loaded with");
  if (rows.empty()) return;
  workers_->enter([&] {
    for (const Stage& stage : bound_[subgraph].stages) stage(rows);
  });
}

void SubgraphRunner::unpack(sdk::Value node, std::span<std::byte> staging, Receiver receive) const {
  const std::vector<Matrix>& matrices = matrices_.at(node);
  // If there are several, they are alike and have whole panels.
  const Matrix& first = matrices[0];
  const std::size_t panel_bytes = kPanelRows * first.stored_row_bytes();
  const std::size_t all_bytes = matrices.size() * first.rows() * first.stored_row_bytes();
  const std::size_t piece_bytes = staging.size() / 2 / panel_bytes * panel_bytes;
  if (piece_bytes == 0) throw sdk::Failure("a matrix is too wide to be unpacked");

  std::span<const std::byte> ready;
  std::size_t done = 0;
  const auto hand_over = [&](std::size_t worker) {
    if (worker == 0 && !ready.empty()) receive(ready, done - ready.size());
  };
  workers_->enter([&] {
    for (std::size_t half = 0; done < all_bytes; half = 1 - half) {
      const auto piece =
          staging.subspan(half * piece_bytes, std::min(piece_bytes, all_bytes - done));
      const auto task = [&](std::size_t index, std::size_t /*worker*/) {
        const std::size_t panel = done / panel_bytes + index;
        matrices[panel / first.panels()].unpack(panel % first.panels(),
                                                &piece[index * panel_bytes]);
      };
      workers_->for_each_owned(divide_up(piece.size(), panel_bytes), task, hand_over);
      ready = piece;
      done += piece.size();
    }
  });
  hand_over(0);
}

}  // namespace reprise::cpu
