#include "core/cli/compare/lone_nodes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <reprise/ops.hpp>

#include "core/cli/check/rules.hpp"
#include "core/cli/compare/matching.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::compare {
namespace {

/// Less than this comes from adding floats up in another order.
constexpr double kLeastDifference = 1e-5;

/// One set-up's share of a match.
struct Side {
  Setup* setup;
  Piece piece;
  std::vector<Rows> inputs = {};
  Rows result = {};

  const sdk::Graph& graph() const { return setup->graph(); }
  const sdk::Node& node() const { return graph().nodes[piece.nodes.back()]; }

  std::vector<const sdk::TypeInfo*> matrix_types() const {
    std::vector<const sdk::TypeInfo*> types;
    for (const sdk::Value index : piece.nodes) {
      for (const sdk::Tensor& matrix : sdk::matrices_of(graph().nodes[index]))
        types.push_back(&matrix.type());
    }
    return types;
  }

  /// Returns such as "q8_0/q4_0", or nothing if the node keeps no keys and values.
  std::string kv_layouts() const {
    if (!node().op.ends_with("attention")) return {};
    const auto [keys, values] = setup->quantizers(piece.nodes.back());
    return fmt::format("{}/{}", keys ? keys->layout : "f16", values ? values->layout : "f16");
  }

  /// Returns each node's op and first weight.
  std::string recipe() const {
    std::vector<std::string> steps;
    for (const sdk::Value index : piece.nodes) {
      const sdk::Node& it = graph().nodes[index];
      steps.push_back(it.weights.empty() ? it.op : it.op + " of " + it.weights[0].name());
    }
    return join(steps);
  }
};
using Sides = std::array<Side, 2>;

bool is_finite(const Rows& rows) {
  return rows && std::ranges::all_of(*rows, [](float value) { return std::isfinite(value); });
}

Rounding rounding_of(const Sides& sides) {
  // Weights of one type from one file are the same bits.
  const bool weights_differ =
      sides[0].matrix_types() != sides[1].matrix_types() ||
      sides[0].setup->checkpoint().path != sides[1].setup->checkpoint().path;
  Rounding rounding;
  for (const Side& side : sides) {
    double noise = 0;
    for (const sdk::TypeInfo* type : side.matrix_types()) {
      rounding.bytes = true;
      if (weights_differ) noise = std::max(noise, noise_of(*type));
    }
    for (const sdk::Value index : side.piece.nodes) {
      if (!side.graph().nodes[index].op.ends_with("attention")) continue;
      const auto [keys, values] = side.setup->quantizers(index);
      noise = std::max({noise, noise_of(keys), noise_of(values)});
    }
    rounding.noise = std::hypot(rounding.noise, noise);
  }
  return rounding;
}

/// Returns how far a side's result moves if its inputs are rounded.
Errors moved_by(const Side& side, const Rounding& rounding) try {
  const Spread table{rounding.noise, rounding.noise};
  if (side.inputs.empty()) return {table, table};
  const auto inputs = rounded(side.graph(), side.piece, side.inputs, rounding);
  return measure(side.node(), side.setup->run(side.piece, inputs), side.result,
                 side.setup->tokens());
} catch (const sdk::Failure&) {
  return {};  // Then rounding explains nothing.
}

/// Either may be the faulty one, and that may make much of any rounding. So both must explain it.
std::optional<Excess> judge(const Sides& sides, const Errors& errors) {
  const Rounding rounding = rounding_of(sides);
  for (const Side& side : sides) {
    if (!find_excess(errors, bounds_for(side.graph(), side.piece))) continue;
    const Bounds bounds = bounds_for(side.graph(), side.piece, moved_by(side, rounding), rounding);
    for (const Phase phase : {kPrefill, kDecode}) {
      const Spread& it = errors[phase];
      log::debug(
          fmt::format("{} by the bounds of {}: median {:.4f} of {:.4f}, worst {:.4f} of {:.4f}, "
                      "scale {:.4f} of {:.4f}",
                      kPhaseNames[phase], side.setup->name(), it.median, bounds.median, it.worst,
                      bounds.worst, it.scale, bounds.scale));
    }
    if (const auto excess = find_excess(errors, bounds)) return excess;
  }
  return {};
}

/// Returns how the two graphs, or the ways in which they are held, differ at this match.
std::string difference_of(const Sides& sides) {
  const auto& [a, b] = sides;
  for (const Side& side : sides) {
    if (!is_finite(side.result)) return side.setup->name() + " gives values that are not finite";
  }
  if (const auto mine = a.matrix_types(), theirs = b.matrix_types();
      mine != theirs && !mine.empty() && !theirs.empty()) {
    return fmt::format("the weights are {} in A, and {} in B", mine[0]->name, theirs[0]->name);
  }
  if (a.recipe() != b.recipe()) return fmt::format("A has {}; B has {}", a.recipe(), b.recipe());
  if (a.inputs != b.inputs) return "it reads other nodes in A than in B";
  std::vector<std::string> names;
  sdk::Attributes theirs = b.node().attributes;
  for (const auto& [name, values] : a.node().attributes) {
    const auto other = theirs.extract(name);
    if (other.empty() || other.mapped() != values) names.push_back(name);
  }
  for (const auto& entry : theirs) names.push_back(entry.first);
  if (!names.empty()) return "its attributes differ: " + join(names);
  if (a.kv_layouts() == b.kv_layouts()) return {};
  return fmt::format("keys and values are {} in A, and {} in B", a.kv_layouts(), b.kv_layouts());
}

class Walk {
 public:
  Walk(Setup& a, Setup& b) {
    // The pieces are cut first, to know when a match's rows are read for the last time.
    for (const Match& match : match_nodes(a.graph(), b.graph())) {
      Sides& sides = steps_.emplace_back(Sides{Side{&a}, Side{&b}});
      for (const std::size_t side : {0, 1}) {
        std::map<sdk::Value, std::size_t>& known = step_of_[side];
        sides[side].piece = cut(sides[side].graph(), match[side],
                                [&](sdk::Value index) { return known.contains(index); });
        for (const sdk::Value given : sides[side].piece.given) {
          if (known.contains(given)) last_reader_[known[given]] = steps_.size() - 1;
        }
        known[match[side]] = steps_.size() - 1;
      }
    }
  }

  Findings run() {
    for (std::size_t step = 0; step < steps_.size(); ++step) {
      const Rows result = take(steps_[step]);
      if (!is_finite(result) && step + 1 < steps_.size()) {
        findings_.left_out.push_back(
            fmt::format("the nodes after {}, for which neither gives finite values",
                        steps_[step][0].piece.nodes.back()));
        break;
      }
      rows_[step] = result;
      std::erase_if(rows_, [&](const auto& it) { return last_reader_[it.first] <= step; });
    }
    if (declined_ > 0) {
      findings_.left_out.push_back(
          fmt::format("{} nodes that do not run alone, such as {}", declined_, first_declined_));
    }
    return std::move(findings_);
  }

 private:
  Rows given_rows(std::size_t side, Setup& setup, sdk::Value node) const {
    if (const auto step = step_of_[side].find(node); step != step_of_[side].end()) {
      if (const auto found = rows_.find(step->second); found != rows_.end()) return found->second;
    }
    return setup.run(cut_alone(setup.graph(), node), {});  // It reads nothing but the token.
  }

  /// Compares one match, and returns the rows that later ones read.
  Rows take(Sides sides) {
    Finding finding{sides[0].setup->name(), sides[0].piece.nodes.back(), sides[0].node()};
    // If a backend crashes, this names the node.
    log::debug(fmt::format("node {} of layer {}: {}", finding.index, finding.node.layer,
                           sides[0].recipe()));
    for (const std::size_t which : {0, 1}) {
      Side& side = sides[which];
      try {
        for (const sdk::Value given : side.piece.given)
          side.inputs.push_back(given_rows(which, *side.setup, given));
        side.result = side.setup->run(side.piece, side.inputs);
      } catch (const check::Skipped& refusal) {
        if (declined_++ == 0)
          first_declined_ =
              fmt::format("{} in {}: {}", finding.node.op, side.setup->name(), refusal.what());
      } catch (const sdk::Failure& failure) {
        finding.remark = fmt::format("{} fails: {}", side.setup->name(), failure.what());
      }
    }
    if (sides[0].result && sides[1].result) {
      finding.errors =
          measure(finding.node, sides[0].result, sides[1].result, sides[0].setup->tokens());
      finding.excess = judge(sides, finding.errors);
      finding.remark = difference_of(sides);
      note(finding, finding.excess.has_value());
    } else if (!finding.remark.empty()) {
      finding.errors.fill({INFINITY, INFINITY});
      note(finding, true);
    }
    return sides[is_finite(sides[1].result) ? 1 : 0].result;
  }

  void note(const Finding& finding, bool is_fault) {
    OpErrors& op = findings_.ops[finding.node.op];
    ++op.nodes;
    op.faults += is_fault ? 1 : 0;
    for (const Spread& it : finding.errors) {
      op.median = std::max(op.median, it.median);
      op.worst = std::max(op.worst, it.worst);
      if (it.worst > kLeastDifference && !findings_.first_difference)
        findings_.first_difference = finding;
    }
    if (is_fault && !findings_.first_fault) findings_.first_fault = finding;
  }

  std::vector<Sides> steps_;
  std::array<std::map<sdk::Value, std::size_t>, 2> step_of_;
  std::map<std::size_t, std::size_t> last_reader_;
  std::map<std::size_t, Rows> rows_;  ///< By step.
  std::size_t declined_ = 0;
  std::string first_declined_;
  Findings findings_;
};

}  // namespace

Findings compare_lone_nodes(Setup& a, Setup& b) { return Walk(a, b).run(); }

}  // namespace reprise::compare
