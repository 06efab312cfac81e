#include "core/cli/compare/outcome.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/lib/base/json.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::compare {
namespace {

/// Returns the phase that a finding is about: that of its excess, or else the worse.
Phase phase_of(const Finding& it) {
  if (it.excess) return it.excess->phase;
  return it.errors[kDecode].median > it.errors[kPrefill].median ? kDecode : kPrefill;
}

std::string place_of(const Finding& it) {
  const sdk::Node& node = it.node;
  return fmt::format("node {} ({}{}{})", it.index,
                     node.layer < 0 ? "" : fmt::format("layer {}, ", node.layer), node.op,
                     node.weights.empty() ? "" : " of " + printable(node.weights[0].name()));
}

std::string words_for(const Excess& it) {
  const std::string_view measure = it.measure;
  const std::string what =
      measure == "scale"
          ? fmt::format("rows are {:.2g}% too {}", 100 * std::abs(it.error),
                        it.error > 0 ? "long" : "short")
          : fmt::format(
                "{} is off by {:.3g}%",
                measure == "median" ? "the median row" : fmt::format("token {}", it.worst_token),
                100 * it.error);
  return fmt::format("in {}, {}, and rounding explains {:.2g}%", kPhaseNames[it.phase], what,
                     100 * it.bound);
}

void print_finding(const char* title, const Finding& it, bool is_fault) {
  fmt::print("{}: {}\n", title, place_of(it));
  if (it.excess) fmt::print("  {}\n", words_for(*it.excess));
  if (!is_fault) {
    const Spread& spread = it.errors[phase_of(it)];
    fmt::print(
        "  the median row is off by {:.2g}% and the worst by {:.2g}%, which rounding explains\n",
        100 * spread.median, 100 * spread.worst);
  }
  if (!it.together.empty()) {
    fmt::print("  only when {} runs nodes {} to {} in one graph; each is right alone\n", it.setup,
               it.together.front(), it.together.back());
  }
  if (!it.remark.empty()) fmt::print("  {}\n", printable(it.remark));
}

Json json_of(const check::Divergence& it) {
  if (it.rows() == 0) return nullptr;
  return {{"rows", it.rows()},
          {"kl", it.mean()},
          {"worst_kl", it.worst()},
          {"same_top", it.same_top()}};
}

Json json_of(const std::optional<Finding>& it) {
  if (!it) return nullptr;
  const Phase phase = phase_of(*it);
  const Spread& spread = it->errors[phase];
  const sdk::Node& node = it->node;
  return {{"setup", it->setup},
          {"node", it->index},
          {"layer", node.layer},
          {"op", node.op},
          {"weight", node.weights.empty() ? Json() : Json(node.weights[0].name())},
          {"phase", kPhaseNames[phase]},
          {"error", spread.median},
          {"worst_error", spread.worst},
          {"worst_token", spread.worst_token},
          {"scale_error", spread.scale},
          {"exceeds", it->excess ? Json(it->excess->measure) : Json()},
          {"bound", it->excess ? Json(it->excess->bound) : Json()},
          {"together", it->together},
          {"remark", it->remark}};
}

}  // namespace

void print_text(const Outcome& outcome) {
  fmt::print("A: {}\nB: {}\n\n", outcome.setups[0], outcome.setups[1]);
  for (const std::string& failure : outcome.failures) fmt::print("{}\n", printable(failure));
  if (outcome.all.rows() > 0) {
    fmt::print("A from B    rows     mean KL    worst KL  same top token\n");
    const auto row = [](const char* name, const check::Divergence& it) {
      fmt::print("{:<8} {:>7} {:>11.3g} {:>11.3g} {:>14.1f}%\n", name, it.rows(), it.mean(),
                 it.worst(), 100 * it.same_top());
    };
    for (const Phase phase : {kPrefill, kDecode}) row(kPhaseNames[phase], outcome.phases[phase]);
    row("all", outcome.all);
  }
  if (outcome.identical) return fmt::print("\nThe logits are the same, bit for bit.\n");

  const Findings& found = outcome.findings;
  if (!found.ops.empty())
    fmt::print("\nop, run alone       nodes  median row   worst row  faults\n");
  for (const auto& [op, it] : found.ops) {
    fmt::print("{:<18} {:>6} {:>10.3f}% {:>10.3f}% {:>7}\n", op, it.nodes, 100 * it.median,
               100 * it.worst, it.faults);
  }
  fmt::print("\n");
  for (const std::string& what : found.left_out) fmt::print("Not compared: {}\n", printable(what));
  const auto& first = found.first_difference;
  const auto& fault = found.first_fault;
  if (first && (!fault || !fault->together.empty() || first->index != fault->index))
    print_finding("First difference", *first, false);
  if (fault) {
    print_finding("First FAULT", *fault, true);
  } else if (!found.ops.empty()) {
    fmt::print("No node that was compared differs by more than rounding.\n");
  }
}

void print_json(const Outcome& outcome) {
  const Findings& found = outcome.findings;
  Json report = {{"a", outcome.setups[0]},         {"b", outcome.setups[1]},
                 {"tokens", outcome.tokens},       {"failures", outcome.failures},
                 {"identical", outcome.identical}, {"all", json_of(outcome.all)}};
  for (const Phase phase : {kPrefill, kDecode})
    report[kPhaseNames[phase]] = json_of(outcome.phases[phase]);
  report["first_difference"] = json_of(found.first_difference);
  report["first_fault"] = json_of(found.first_fault);
  report["ops"] = Json::array();
  for (const auto& [op, it] : found.ops) {
    report["ops"].push_back({{"op", op},
                             {"nodes", it.nodes},
                             {"error", it.median},
                             {"worst_error", it.worst},
                             {"faults", it.faults}});
  }
  report["left_out"] = found.left_out;
  fmt::print("{}\n", dump_json(report, 2));
}

}  // namespace reprise::compare
