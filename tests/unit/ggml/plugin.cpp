// A backend for tests only, on ggml's CPU device. It is built as a GPU's would be (uploaded
// weights, one extent a sequence, a graph a step), to show that the interface suits more than our
// own kernels.
#include <ggml-cpu.h>

#include <reprise/ops.hpp>

#include "step.hpp"

namespace reprise::ggml {
namespace {

std::map<sdk::Value, std::uint32_t> key_widths(const sdk::Graph& graph) {
  std::map<sdk::Value, std::uint32_t> widths;
  for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
    const sdk::Node& node = graph.nodes[index];
    if (node.op == "attention") widths[index] = graph.input_width(node, 1);
  }
  return widths;
}

class Model : public sdk::Model {
 public:
  Model(const sdk::Graph& graph, const sdk::Limits& limits)
      : graph_(graph),
        device_(ggml_backend_cpu_init()),
        allocator_(ggml_gallocr_new(ggml_backend_get_default_buffer_type(device_.get()))),
        weights_(graph, device_.get()),
        pool_{device_.get(), key_widths(graph), limits.pool_tokens} {
    ggml_backend_cpu_set_n_threads(device_.get(), 2);
  }

  const sdk::Traits& traits() const override { return traits_; }
  std::unique_ptr<sdk::Sequence> create() override { return std::make_unique<Extent>(pool_); }
  void step(std::span<const sdk::Feed> feeds) override {
    Step(graph_, weights_, feeds).run(device_.get(), allocator_.get());
  }

 private:
  sdk::Traits traits_{false, std::string("ggml/") + ggml_version(), "ggml's CPU device"};
  sdk::Graph graph_;
  ggml_backend_ptr device_;
  ggml_gallocr_ptr allocator_;
  DeviceWeights weights_;
  Pool pool_;
};

class Backend : public sdk::Backend {
 public:
  sdk::Manifest manifest() const override {
    return {"ggml", "0", "Dense models on ggml, for tests"};
  }
  sdk::Verdict probe(sdk::Host /*host*/) const override { return {ggml_version(), -1}; }

  sdk::Abilities abilities() const override { return {.drafts = true}; }

  void accept(sdk::Host /*host*/, const sdk::Node& node) const override {
    sdk::require_known(node, {"embed", "rms_norm", "matmul", "rope", "attention", "add", "swiglu"});
    for (const std::string name : {"gain_offset", "gain", "axes"}) {
      if (!node.attributes.contains(name)) continue;
      throw sdk::Failure("its op " + node.op + " has no attribute " + name, REPRISE_UNSUPPORTED);
    }
  }

  /// An upper bound: tied weights count twice, and no scratch is reused.
  sdk::Footprint plan(sdk::Host /*host*/, const sdk::Graph& graph,
                      const sdk::Limits& limits) const override {
    if (limits.kv != nullptr) {
      throw sdk::Failure("it takes no KV quantizer, and use.kv names one", REPRISE_UNSUPPORTED);
    }
    sdk::Footprint footprint{.token_grain = kGrain};
    for (const sdk::Node& node : graph.nodes) {
      for (const auto& weight : node.weights)
        footprint.weight_bytes += weight.rows() * weight.row_bytes();
      footprint.scratch_bytes += sizeof(float) * node.width * limits.step_tokens;
    }
    for (const auto& [node, width] : key_widths(graph)) footprint.token_bytes += 4 * width;
    return footprint;
  }

  std::unique_ptr<sdk::Model> load(sdk::Host /*host*/, const sdk::Graph& graph,
                                   const sdk::Limits& limits) const override {
    return std::make_unique<Model>(graph, limits);
  }
};

}  // namespace
}  // namespace reprise::ggml

REPRISE_PLUGIN(reprise::ggml::Backend)
