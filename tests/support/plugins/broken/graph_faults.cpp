#include "graph_faults.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <sstream>
#include <utility>

namespace {
namespace sdk = reprise::sdk;

using Row = std::span<float>;
using RowChange = void (*)(Row row, float number);

void keep_bits(Row row, float bits) {
  const std::uint32_t step = 1U << (24 - static_cast<int>(bits));
  for (float& value : row)
    value = std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + step / 2) & ~(step - 1));
}

void zero_from(Row row, std::size_t first) {
  std::ranges::fill(row.subspan(std::min(first, row.size())), 0);
}

/// Changes to a node's first input.
const std::map<std::string, RowChange> kBefore = {
    {"ignores-past", [](Row row, float n) { zero_from(row, n); }},
    {"skips-tail",
     [](Row row, float n) { zero_from(row, row.size() - row.size() % std::size_t(n)); }},
    {"saturates",
     [](Row row, float n) {
       for (float& it : row) it = std::clamp(it, -n, n);
     }},
    {"flushes",
     [](Row row, float n) {
       for (float& it : row) it = std::abs(it) < n ? 0 : it;
     }},
    {"input-bits", keep_bits}};

/// Changes to its result.
const std::map<std::string, RowChange> kAfter = {
    {"times",
     [](Row row, float n) {
       for (float& it : row) it *= n;
     }},
    {"plus",
     [](Row row, float n) {
       const float size =
           std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0F) / row.size());
       for (float& it : row) it += n * size;
     }},
    {"writes-only", [](Row row, float n) { zero_from(row, n); }},
    {"forgets-last", [](Row row, float /*n*/) { row.back() = 0; }},
    {"bits", keep_bits}};

bool computes(const sdk::Node& node) {
  constexpr std::string_view kOthers[] = {"input",    "slice", "recent", "token",
                                          "position", "route", "select"};
  return std::ranges::count(kOthers, node.op) == 0;
}

/// Changes to the node itself. Those with a name are to that attribute.
void alter(sdk::Node& node, const std::string& change, const std::string& name, double number) {
  if (change == "swaps") std::swap(node.inputs[0], node.inputs[1]);
  if (change == "drops-bias") node.weights.resize(1, node.weights[0]);
  if (change == "assumes") node.attributes.try_emplace(name, std::vector{number});
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) return;
  for (double& value : found->second) {
    if (change == "sets") value = number;
    if (change == "multiplies") value *= number;
    if (change == "adds") value += number;
    if (change == "caps") value = std::min(value, number);
  }
}

}  // namespace

sdk::Graph with_fault(sdk::Graph graph, const std::string& fault) {
  std::istringstream words(fault);
  std::string op;
  std::string change;
  std::string name;
  double number = 0;
  std::getline(words, op, ':') >> change >> std::ws;
  if (std::isalpha(words.peek()) != 0) words >> name;
  words >> number;

  const std::vector<sdk::Node> sound = std::exchange(graph.nodes, {});
  const auto add = [&](sdk::Node node) {
    graph.nodes.push_back(std::move(node));
    return static_cast<sdk::Value>(graph.nodes.size() - 1);
  };
  const auto changed = [&](sdk::Value value, RowChange how) {
    const std::uint32_t width = graph.nodes[value].width;
    const auto function = [=](const float* const* in, float* out) {
      std::copy_n(in[0], width, out);
      how({out, width}, static_cast<float>(number));
    };
    return add({"custom", {value}, {}, {}, function, width});
  };
  std::vector<sdk::Value> moved;
  int seen = 0;
  for (sdk::Node node : sound) {
    for (sdk::Value& input : node.inputs) input = moved[input];
    if (op == "*" ? !computes(node) : node.op != op) {
      moved.push_back(add(node));
    } else if (change == "is-left-out" || change == "is-bypassed") {
      // With a number, that is only the one of every so many.
      const bool is_it = number == 0 || ++seen % static_cast<int>(number) == 0;
      const sdk::Value own = is_it && change == "is-left-out" ? 0 : add(node);
      moved.push_back(is_it ? node.inputs[0] : own);
    } else {
      if (kBefore.contains(change)) node.inputs[0] = changed(node.inputs[0], kBefore.at(change));
      alter(node, change, name, number);
      moved.push_back(kAfter.contains(change) ? changed(add(node), kAfter.at(change)) : add(node));
    }
  }
  return graph;
}
