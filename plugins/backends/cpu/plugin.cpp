#include <reprise/backend.hpp>
#include <reprise/ops.hpp>

#include "model.hpp"

namespace reprise::cpu {
namespace {

Options read_options(sdk::Host host) {
  const auto threads = static_cast<std::size_t>(host.integer_option("threads"));
  return {choose_instruction_set(host.option("isa")), threads > 0 ? threads : Workers::available()};
}

class Backend : public sdk::Backend {
 public:
  sdk::Manifest manifest() const override {
    return {"cpu",
            REPRISE_VERSION,
            "Exact kernels for the processor",
            {{"threads",
              REPRISE_OPTION_INTEGER,
              "0",
              "Threads to use; 0 is one for each processor",
              {},
              0,
              1024},
             {"isa",
              REPRISE_OPTION_STRING,
              "auto",
              "The kernels' instruction set; avx512 needs VNNI",
              {"auto", "avx512", "avx2", "portable"}}}};
  }

  sdk::Verdict probe(sdk::Host host) const override { return {read_options(host).describe()}; }

  void accept(sdk::Host /*host*/, const sdk::Node& node) const override {
    sdk::require_known(node, {"embed", "rms_norm", "matmul", "rope", "attention", "slice", "add",
                              "swiglu", "sigmoid_gate", "convolution", "gated_delta", "custom"});
    if ((node.op == "attention" || node.op == "gated_delta") &&
        node.integer("head_size") % kHeadGrain != 0) {
      throw sdk::Failure("its head sizes are multiples of " + std::to_string(kHeadGrain) +
                             ", not " + std::to_string(node.integer("head_size")),
                         REPRISE_UNSUPPORTED);
    }
  }

  sdk::Footprint plan(sdk::Host host, const sdk::Graph& graph,
                      const sdk::Limits& limits) const override {
    return Model::plan(graph, limits, read_options(host));
  }

  std::unique_ptr<sdk::Model> load(sdk::Host host, const sdk::Graph& graph,
                                   const sdk::Limits& limits) const override {
    return std::make_unique<Model>(graph, limits, read_options(host));
  }
};

}  // namespace
}  // namespace reprise::cpu

REPRISE_PLUGIN(reprise::cpu::Backend)
