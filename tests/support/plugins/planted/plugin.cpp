// The cpu backend, with a fault planted at the nodes of one op and layer. It has no taps and no
// `input` op, as a vendor's first backend has none.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <list>
#include <reprise/ops.hpp>
#include <reprise/plugin.hpp>
#include <thread>

#include "../over_cpu.hpp"

namespace {
namespace sdk = reprise::sdk;
using reprise::test::cpu_table;

constexpr reprise_option kFault{sizeof kFault, "fault", REPRISE_OPTION_STRING, "none",
                                "gain, lane, nan, token, decode, fused, shared, slow or listed"};
constexpr reprise_option kOp{sizeof kOp, "op", REPRISE_OPTION_STRING, "matmul", "Where it is"};
constexpr reprise_option kLayer{sizeof kLayer, "layer", REPRISE_OPTION_INTEGER, "1", "Likewise"};
constexpr reprise_option kWeight{sizeof kWeight, "weight", REPRISE_OPTION_STRING, "",
                                 "A part of the name of the node's first weight"};

std::atomic<bool> is_decoding = false;
bool wants_shortlists = false;

sdk::RowFunction spoiler(const std::string& fault, std::uint32_t width) {
  return [=](const float* const* inputs, float* output) {
    std::copy_n(inputs[0], width, output);
    if (fault == "slow") return std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if ((fault == "token" && inputs[1][0] != 20) || (fault == "decode" && !is_decoding)) return;
    for (std::uint32_t i = 0; i < width; ++i) {
      if (fault == "gain") output[i] *= 1.02F;
      if (fault != "gain" && i % 4 == 1) output[i] = fault == "nan" ? NAN : -output[i];
    }
  };
}

bool is_planted(const sdk::Host& host, const sdk::Graph& graph, const sdk::Node& node) {
  const std::string fault(host.option("fault"));
  const std::string weight = node.weights.empty() ? "" : node.weights[0].name();
  if (fault == "none" || fault == "listed" || node.op != host.option("op") ||
      node.layer != host.integer_option("layer") || weight.starts_with("given") ||
      weight.find(host.option("weight")) == weight.npos) {
    return false;
  }
  if (fault == "fused") return graph.nodes[node.inputs[0]].op != "embed";
  const auto is_earlier = [&](const sdk::Node& it) {
    return it.op == node.op && it.layer < node.layer;
  };
  return fault != "shared" || std::ranges::any_of(graph.nodes, is_earlier);
}

const reprise_graph* planted(const sdk::Host& host, const reprise_graph& given) {
  const sdk::Graph sound = sdk::import_graph(given);
  sdk::Graph graph{{}, sound.trained_context, sound.attributes};
  std::vector<sdk::Value> moved_to;
  for (const sdk::Node& node : sound.nodes) {
    for (sdk::Value& input : graph.nodes.emplace_back(node).inputs) input = moved_to[input];
    if (is_planted(host, sound, node)) {
      const auto own = static_cast<sdk::Value>(graph.nodes.size() - 1);
      const sdk::Value position = sdk::append(graph, {"position"});
      sdk::append(graph, {.op = "custom",
                          .inputs = {own, position},
                          .function = spoiler(std::string(host.option("fault")), node.width),
                          .width = node.width});
    }
    moved_to.push_back(graph.nodes.size() - 1);
  }
  static std::list<sdk::ExportedGraph> all;
  return all.emplace_back(graph).get();
}

reprise_status plan(const reprise_backend* backend, const reprise_host* host,
                    const reprise_graph* graph, const reprise_limits* limits,
                    reprise_footprint* footprint, reprise_error* error) {
  const auto is_input = [](const reprise_node* it) { return std::string_view(it->op) == "input"; };
  if (limits->tap_count > 0 ||
      std::any_of(graph->nodes, graph->nodes + graph->node_count, is_input))
    return REPRISE_UNSUPPORTED;
  const reprise_status status = cpu_table->plan(backend, host, graph, limits, footprint, error);
  if (sdk::Host(host).option("fault") == "listed") footprint->shortlist = limits->shortlist;
  return status;
}

reprise_status load(const reprise_backend* backend, const reprise_host* host,
                    const reprise_graph* graph, const reprise_limits* limits, reprise_model** model,
                    reprise_error* error) {
  wants_shortlists = sdk::Host(host).option("fault") == "listed" && limits->shortlist > 0;
  return cpu_table->load(backend, host, planted(sdk::Host(host), *graph), limits, model, error);
}

reprise_status step(reprise_model* model, const reprise_feed* const* feeds, std::size_t count,
                    reprise_error* error) {
  is_decoding = feeds[0]->token_count == 1;
  if (wants_shortlists && feeds[0]->output_count > 0 && feeds[0]->listed_tokens == nullptr) {
    sdk::copy_text("a whole row was asked for", error->message);
    return REPRISE_UNSUPPORTED;
  }
  return cpu_table->step(model, feeds, count, error);
}

void change(reprise_backend& table) {
  table.plan = plan;
  table.load = load;
  table.step = step;
}

}  // namespace

extern "C" const reprise_plugin* reprise_plugin_entry(void) {
  return reprise::test::over_cpu("planted", {&kFault, &kOp, &kLayer, &kWeight}, change);
}
