#include "host_nodes.hpp"

#include <reprise/ops.hpp>

#include "../cpu/subgraph_runner.hpp"
#include "../cpu/topology.hpp"
#include "inputs.hpp"
#include "weight_types.hpp"
#include "whole_nodes.hpp"

namespace reprise::ggml {
namespace {

/// Each half of the staging: it stays in the cache, and takes the bus longer than a call does.
constexpr std::uint64_t kPieceBytes = 4 << 20;

/// Up to so many rows the card's launches, which `rows_that_pay` leaves out, would eat the gain.
constexpr double kFewRows = 64;

cpu::Options kernel_options(const Device& device) {
  return cpu::options_for_this_machine(cpu::choose_instruction_set("auto"), device.host_threads());
}

/// The rows from which on a visit to the card is done sooner, for matrices of so many bytes in
/// which a row takes so many products.
///
/// A visit takes the time that the bytes need to be unpacked or to cross the bus, which go on side
/// by side; the card's own arithmetic is a hundred times a core's. The rates for a thread are those
/// of tests/bench/host_experts.cpp on Zen 3, and the bus is PCIe 3 with 16 lanes or 4 with 8. So on
/// eight threads a dense layer in Q4_K pays from 0.56 / 12 * 8 * 80 = 30 rows on, and one with 8 of
/// 128 experts from 480.
double rows_that_pay(double bytes, double products, double threads) {
  constexpr double kProductsPerSecond = 80e9;
  constexpr double kUnpackedBytesPerSecond = 2.5e9;
  constexpr double kBusBytesPerSecond = 12e9;
  const double visit = bytes / std::min(threads * kUnpackedBytesPerSecond, kBusBytesPerSecond);
  return visit / (products / (threads * kProductsPerSecond));
}

/// The rows of a step, and those of them that have outputs.
struct StepRows {
  explicit StepRows(const Given& given) {
    for (const Fed& fed : given.feeds) {
      const auto first = static_cast<std::uint32_t>(fed.size.length - fed.size.count);
      for (std::uint32_t offset = 0; offset < fed.size.count; ++offset) {
        all.push_back(
            {nullptr, fed.feed, offset, first + offset, static_cast<std::uint32_t>(all.size())});
      }
      wanted.insert(wanted.end(), all.end() - fed.size.outputs, all.end());
    }
  }

  std::vector<cpu::Row> all;
  std::vector<cpu::Row> wanted;
};

/// The kernels take a route's ids as floats, before its shares.
std::size_t id_count(const HostNodes::Crossing& value) {
  return value.ids == nullptr ? 0 : value.ids->ne[0];
}

/// An id is held to the experts that there are, whatever a card made of scores that are no numbers.
void copy_in(const HostNodes::Crossing& from, const sdk::Graph& graph, const sdk::Node& node,
             cpu::Rows rows, cpu::FloatRows to) {
  const std::size_t ids = id_count(from);
  const std::size_t floats = node.width - ids;
  const auto last_id = static_cast<std::int32_t>(ids == 0 ? 0 : graph.input_width(node, 0) - 1);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const std::size_t row = from.is_whole ? rows[i].index : i;
    for (std::size_t rank = 0; rank < ids; ++rank) {
      const std::int32_t id = static_cast<const std::int32_t*>(from.ids->data)[row * ids + rank];
      to[i][rank] = static_cast<float>(std::clamp(id, 0, last_id));
    }
    std::copy_n(static_cast<const float*>(from.rows->data) + row * floats, floats, to[i] + ids);
  }
}

void copy_out(cpu::FloatRows from, std::size_t rows, const sdk::Node& node,
              const HostNodes::Crossing& to) {
  const std::size_t ids = id_count(to);
  const std::size_t floats = node.width - ids;
  for (std::size_t i = 0; i < ggml_nelements(to.rows) / floats; ++i) {
    const float* row = from[std::min(i, rows - 1)];
    for (std::size_t rank = 0; rank < ids; ++rank)
      static_cast<std::int32_t*>(to.ids->data)[i * ids + rank] =
          static_cast<std::int32_t>(row[rank]);
    std::copy_n(row + ids, floats, static_cast<float*>(to.rows->data) + i * floats);
  }
}

bool stays_on_host(const sdk::Graph& graph, const Placement& placement, sdk::Value node) {
  return placement.pinned[node] || graph.nodes[node].op == "embed";
}

}  // namespace

bool is_host_node(const sdk::Node& node, Place place) {
  return place == kHost && cpu::SubgraphRunner::takes(node);
}

HostNodes::HostNodes(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits,
                     const Placement& placement)
    : device_(device), graph_(graph), subgraph_of_(graph.nodes.size()) {
  cut(limits, placement);
  connect(limits);
  plan_visits(limits, placement);
}

HostNodes::~HostNodes() = default;

/// A subgraph visits the card or stays as one, and all its nodes have the same rows.
void HostNodes::cut(const sdk::Limits& limits, const Placement& placement) {
  const std::vector<bool> may_be_whole = whole_nodes(graph_, limits.taps);
  const auto sort_of = [&](sdk::Value node) {
    return std::pair<bool, bool>(may_be_whole[node], stays_on_host(graph_, placement, node));
  };
  for (sdk::Value node = 0; node < graph_.nodes.size(); ++node) {
    if (!is_host_node(graph_.nodes[node], placement.places[node])) continue;
    if (node == 0 || !subgraph_of_[node - 1] || sort_of(node) != sort_of(node - 1)) {
      subgraphs_.push_back(
          {.rows = std::max(may_be_whole[node] ? limits.step_tokens : limits.step_outputs, 1U)});
    }
    subgraphs_.back().nodes.push_back(node);
    subgraph_of_[node] = subgraphs_.size() - 1;
  }
}

void HostNodes::connect(const sdk::Limits& limits) {
  const auto add = [&](sdk::Value member, auto list, sdk::Value value) {
    if (!subgraph_of_[member]) return;
    std::vector<sdk::Value>& values = subgraphs_[*subgraph_of_[member]].*list;
    if (std::ranges::count(values, value) == 0) values.push_back(value);
  };
  for (sdk::Value node = 0; node < graph_.nodes.size(); ++node) {
    for (const sdk::Value source : graph_.nodes[node].inputs) {
      if (subgraph_of_[source] == subgraph_of_[node]) continue;
      add(node, &cpu::Subgraph::inputs, source);
      add(source, &cpu::Subgraph::outputs, source);
    }
    if (node + 1 == graph_.nodes.size() || std::ranges::count(limits.taps, node) > 0)
      add(node, &cpu::Subgraph::outputs, node);
  }
}

/// One count of rows serves all subgraphs, since a model's layers are much alike.
void HostNodes::plan_visits(const sdk::Limits& limits, const Placement& placement) {
  double bytes = 0;
  double products = 0;
  for (const cpu::Subgraph& subgraph : subgraphs_) {
    const auto is_held_as_stored = [&](sdk::Value node) {
      return std::ranges::all_of(sdk::matrices_of(graph_.nodes[node]), [](const sdk::Tensor& each) {
        return static_cast<reprise_type>(held_type(each)) == each.type().type;
      });
    };
    may_visit_.push_back(!stays_on_host(graph_, placement, subgraph.nodes[0]) &&
                         std::ranges::all_of(subgraph.nodes, is_held_as_stored));
    if (!may_visit_.back()) continue;
    for (const sdk::Value index : subgraph.nodes) {
      const sdk::Node& node = graph_.nodes[index];
      if (!node.op.ends_with("matmul")) continue;
      const sdk::Tensor& first = node.weights[0];
      const std::uint64_t own = sdk::matrices_of(node).size() * first.rows() * first.row_bytes();
      bytes += static_cast<double>(own);
      products += static_cast<double>(node.width * first.columns());
      const std::uint64_t piece =
          std::max(std::min(own, kPieceBytes), cpu::kPanelRows * first.row_bytes());
      staging_bytes_ = std::max(staging_bytes_, 2 * piece);
    }
  }
  if (std::ranges::count(may_visit_, true) == 0) return;
  const double even = products == 0 ? 0 : rows_that_pay(bytes, products, device_.host_threads());
  const FeedSize feed{static_cast<std::uint32_t>(std::clamp(even, kFewRows, 1e9))};
  // Programs know only the padded count.
  rows_to_visit_ = StepPlanner(graph_, limits).plan({&feed, 1}).shape.tokens + 1;
}

std::uint64_t HostNodes::bytes(const sdk::Limits& limits) const {
  if (subgraphs_.empty()) return 0;
  const auto sizes =
      cpu::SubgraphRunner::plan(graph_, subgraphs_, kernel_options(device_), limits.lender_graph);
  return sizes.weight_bytes + sizes.scratch_bytes + staging_bytes_;
}

void HostNodes::load(const HostNodes* lender) {
  if (subgraphs_.empty()) return;
  runner_ = std::make_unique<cpu::SubgraphRunner>(graph_, subgraphs_, kernel_options(device_),
                                                  lender ? lender->runner_.get() : nullptr);
  if (staging_bytes_ == 0) return;
  staging_.reset(ggml_backend_buft_alloc_buffer(device_.port_memory(kHost), staging_bytes_));
  if (!staging_) out_of_memory(device_, kHost);
}

void HostNodes::run(const Call& call, const Given& given) const {
  const cpu::Subgraph& subgraph = subgraphs_[call.subgraph];
  if (call.outputs.empty()) return;
  const StepRows step(given);
  const cpu::Rows rows = call.outputs[0].is_whole ? step.all : step.wanted;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    copy_in(call.inputs[i], graph_, graph_.nodes[subgraph.inputs[i]], rows,
            runner_->input(call.subgraph, i));
  }
  runner_->run(call.subgraph, rows);
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    copy_out(runner_->output(call.subgraph, i), rows.size(), graph_.nodes[subgraph.outputs[i]],
             call.outputs[i]);
  }
}

void HostNodes::send(sdk::Value node, ggml_tensor* to) const {
  auto* staging = static_cast<std::byte*>(ggml_backend_buffer_get_base(staging_.get()));
  runner_->unpack(node, {staging, staging_bytes_},
                  [&](std::span<const std::byte> piece, std::size_t offset) {
                    ggml_backend_tensor_set(to, piece.data(), offset, piece.size());
                  });
}

}  // namespace reprise::ggml
