#include "core/cli/compare/joined_nodes.hpp"

#include <algorithm>
#include <cmath>

namespace reprise::compare {
namespace {

/// A layer's piece starts so many nodes early, since its first norm is often fused with them.
constexpr sdk::Value kOverlap = 2;

class Search {
 public:
  explicit Search(Setup& setup) : setup_(setup), graph_(setup.graph()) {
    const auto count = static_cast<sdk::Value>(graph_.nodes.size());
    leaves_layer_.resize(count);
    for (sdk::Value index = 0; index < count; ++index) {
      const sdk::Node& node = graph_.nodes[index];
      if (index + 1 == count || graph_.nodes[index + 1].layer != node.layer) ends_.push_back(index);
      for (const sdk::Value input : node.inputs) {
        if (graph_.nodes[input].layer != node.layer) leaves_layer_[input] = true;
      }
    }
  }

  std::optional<Finding> run() {
    sdk::Value start = 0;
    for (const sdk::Value end : ends_) {
      if (auto found = attempt(start - std::min(start, kOverlap), end))
        return narrowed(*std::move(found));
      std::erase_if(alone_,
                    [&](const auto& it) { return it.first < start && !leaves_layer_[it.first]; });
      start = end + 1;
    }
    std::optional<Finding> found = attempt(0, ends_.back());
    if (!found) return {};
    for (std::size_t sound = 0, faulty = ends_.size() - 1; sound + 1 < faulty;) {
      const std::size_t middle = (sound + faulty) / 2;
      const auto earlier = attempt(0, ends_[middle]);
      (earlier ? faulty : sound) = middle;
      if (earlier) found = earlier;
    }
    return narrowed(*std::move(found));
  }

 private:
  /// Returns a node's rows, when it and each before it runs alone.
  Rows alone(sdk::Value index) {
    if (const auto found = alone_.find(index); found != alone_.end()) return found->second;
    const Piece piece = cut_alone(graph_, index);
    return alone_[index] = setup_.run(piece, inputs_of(piece));
  }

  std::vector<Rows> inputs_of(const Piece& piece) {
    std::vector<Rows> inputs;
    inputs.reserve(piece.given.size());
    for (const sdk::Value given : piece.given) inputs.push_back(alone(given));
    return inputs;
  }

  /// Runs as one graph what `last` needs from `first` on, and returns its fault, if it has one.
  std::optional<Finding> attempt(sdk::Value first, sdk::Value last) {
    const Piece piece = cut(graph_, last, [&](sdk::Value index) { return index < first; });
    if (piece.nodes == cut_alone(graph_, last).nodes) return {};
    const std::vector<Rows> inputs = inputs_of(piece);
    const Rows wanted = alone(last);
    Finding finding{
        .setup = setup_.name(), .index = last, .node = graph_.nodes[last], .together = piece.nodes};
    try {
      const Rows got = setup_.run(piece, inputs);
      finding.errors = measure(finding.node, got, wanted, setup_.tokens());
      if (!find_excess(finding.errors, bounds_for(graph_, piece))) return {};
      const Rows again = setup_.run(piece, rounded(graph_, piece, inputs, {}));
      const Errors moved = measure(finding.node, again, got, setup_.tokens());
      finding.excess = find_excess(finding.errors, bounds_for(graph_, piece, moved));
      if (!finding.excess) return {};
    } catch (const sdk::Failure& failure) {
      finding.errors.fill({INFINITY, INFINITY});
      finding.remark = setup_.name() + " fails: " + failure.what();
    }
    return finding;
  }

  /// Moves the start of a fault's nodes on, as far as it stays.
  Finding started_later(Finding found) {
    for (sdk::Value faulty = found.together.front(), sound = found.index; faulty + 1 < sound;) {
      const sdk::Value middle = (faulty + sound) / 2;
      auto later = attempt(middle, found.index);
      (later ? faulty : sound) = middle;
      if (later) found = *std::move(later);
    }
    return found;
  }

  Finding narrowed(Finding found) {
    found = started_later(std::move(found));
    for (const sdk::Value last : found.together) {
      if (last == found.index || graph_.nodes[last].layer + 1 < found.node.layer) continue;
      if (auto earlier = attempt(found.together.front(), last))
        return started_later(*std::move(earlier));
    }
    return found;
  }

  Setup& setup_;
  const sdk::Graph& graph_;
  std::vector<sdk::Value> ends_;  ///< The last node of each layer, and of what lies outside them.
  std::vector<bool> leaves_layer_;
  /// Within a layer that is done, rows are dropped, and computed again if they are needed.
  std::map<sdk::Value, Rows> alone_;
};

}  // namespace

std::optional<Finding> find_fault_of_joined_nodes(Setup& setup) { return Search(setup).run(); }

}  // namespace reprise::compare
