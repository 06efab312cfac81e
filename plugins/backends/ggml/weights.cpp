#include "weights.hpp"

#include <reprise/ops.hpp>

#include "host_nodes.hpp"
#include "weight_types.hpp"

namespace reprise::ggml {
namespace {

constexpr std::size_t kMostOperands = 1 + REPRISE_AXES;
constexpr std::uint64_t kUploadBytes = 8 << 20;

ByPlace<TensorSet> weight_sets(const Device& device, const sdk::Graph& graph) {
  const std::size_t most = kMostOperands * graph.nodes.size();
  return {TensorSet(device, kDevice, most, GGML_BACKEND_BUFFER_USAGE_WEIGHTS),
          TensorSet(device, kHost, most, GGML_BACKEND_BUFFER_USAGE_WEIGHTS)};
}

std::string lending_name(const sdk::Tensor& tensor) {
  return tensor.name() + ' ' + std::string(tensor.type().name);
}

std::set<std::string> names_on_offer(const sdk::Limits& limits) {
  std::set<std::string> names;
  if (!limits.lender_graph) return names;
  for (const sdk::Node& node : limits.lender_graph->nodes) {
    if (node.op == "resample") continue;
    for (const sdk::Tensor& matrix : sdk::matrices_of(node)) names.insert(lending_name(matrix));
  }
  return names;
}

void upload_stored(const std::vector<sdk::Tensor>& matrices, ggml_tensor* tensor) {
  const std::uint64_t row_bytes = tensor->nb[1];
  const std::uint64_t rows = matrices[0].rows();
  const std::uint64_t at_once = std::clamp<std::uint64_t>(kUploadBytes / row_bytes, 1, rows);
  Bytes piece;
  std::uint64_t offset = 0;
  for (const sdk::Tensor& matrix : matrices) {
    for (std::uint64_t row = 0; row < rows; row += at_once) {
      const std::uint64_t count = std::min(at_once, rows - row);
      piece.resize(count * matrix.row_bytes());
      matrix.read(row, count, piece.data());
      piece = as_held(matrix, std::move(piece));
      ggml_backend_tensor_set(tensor, piece.data(), offset, count * row_bytes);
      offset += count * row_bytes;
    }
  }
}

}  // namespace

Weights::Weights(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits,
                 const std::vector<Place>& places, const Weights* lender)
    : lender_(lender),
      sets_(weight_sets(device, graph)),
      borrowed_(weight_sets(device, graph)),
      packed_(device, kHost, graph.nodes.size(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS),
      by_node_(graph.nodes.size()) {
  const std::set<std::string> offered = lender ? std::set<std::string>() : names_on_offer(limits);
  std::map<const reprise_tensor*, ByPlace<ggml_tensor*>> by_source;
  for (sdk::Value node = 0; node < graph.nodes.size(); ++node) {
    const bool packs = is_host_node(graph.nodes[node], places[node]);
    const Place place = packs ? kDevice : places[node];
    for (Operand& operand : operands_of(graph, node, limits)) {
      const auto declare = [&](ByPlace<TensorSet>& sets) {
        return sets[place].declare(operand.type, operand.columns, operand.rows, operand.planes);
      };
      if (operand.stored.empty()) {
        by_node_[node].push_back(declare(sets_));
        pending_.emplace_back(by_node_[node].back(), std::move(operand));
        continue;
      }
      const std::string name = lending_name(operand.stored[0]);
      if (packs) {
        by_node_[node].push_back(
            packed_.declare(operand.type, operand.columns, operand.rows, operand.planes));
        packed_names_.insert(name);
        continue;
      }
      ggml_tensor*& tensor = by_source[operand.stored[0].get()][place];
      if (tensor == nullptr && lender != nullptr) tensor = lender->lend(name, place);
      if (tensor == nullptr && offered.contains(name)) tensor = declare(borrowed_);
      if (tensor == nullptr) {
        by_name_[name][place] = tensor = declare(sets_);
        pending_.emplace_back(tensor, std::move(operand));
      }
      by_node_[node].push_back(tensor);
    }
  }
}

/// A node runs where its weights are, so the other place will do as well.
ggml_tensor* Weights::lend(const std::string& name, Place place) const {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return nullptr;
  return found->second[place] != nullptr ? found->second[place] : found->second[1 - place];
}

Place Weights::place_of(const ggml_tensor* operand) const {
  const bool is_on_host = sets_[kHost].has(operand) || borrowed_[kHost].has(operand);
  if (is_on_host) return kHost;
  return lender_ != nullptr ? lender_->place_of(operand) : kDevice;
}

bool Weights::borrows(sdk::Value node) const {
  return std::ranges::any_of(by_node_[node], [&](const ggml_tensor* operand) {
    return borrowed_[kDevice].has(operand) || borrowed_[kHost].has(operand);
  });
}

std::optional<Place> Weights::place_to_lend(const sdk::Tensor& matrix, Place wanted) const {
  const std::string name = lending_name(matrix);
  const ggml_tensor* own = lend(name, wanted);
  if (packed_names_.contains(name) && (wanted == kHost || own == nullptr)) return kHost;
  return own == nullptr ? std::nullopt : std::optional(place_of(own));
}

void Weights::pretend() {
  for (TensorSet& set : sets_) set.pretend();
  for (TensorSet& set : borrowed_) set.pretend();
}

void Weights::upload() {
  for (TensorSet& set : sets_) set.allocate();
  for (const auto& [tensor, operand] : pending_) {
    if (operand.compute) {
      ggml_backend_tensor_set(tensor, operand.compute().data(), 0, operand.bytes());
    } else {
      upload_stored(operand.stored, tensor);
    }
  }
  pending_.clear();
}

}  // namespace reprise::ggml
