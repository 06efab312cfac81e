#include <reprise/backend.hpp>
#include <reprise/ops.hpp>

#include "model.hpp"
#include "step_size.hpp"
#include "topology.hpp"

namespace reprise::cpu {
namespace {

Options read_options(sdk::Host host) {
  return options_for_this_machine(choose_instruction_set(host.option("isa")),
                                  host.integer_option("threads"));
}

void require_multiple(const std::string& what, std::size_t size, std::size_t unit) {
  if (size % unit == 0) return;
  throw sdk::Failure(
      what + " are multiples of " + std::to_string(unit) + ", not " + std::to_string(size),
      REPRISE_UNSUPPORTED);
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
              "Threads to use; 0 is one for each performance core",
              {},
              0,
              1024},
             {"isa",
              REPRISE_OPTION_STRING,
              "auto",
              "The kernels' instruction set; avx512 needs VNNI, and neon dot products",
              {"auto", "avx512", "avx512bw", "avxvnni", "avx2", "i8mm", "neon", "portable"}}}};
  }

  sdk::Verdict probe(sdk::Host host) const override { return {read_options(host).describe()}; }

  sdk::Abilities abilities() const override {
    return {.drafts = true, .taps = true, .pictures = true, .delegates = true, .layered_kv = true};
  }

  void accept(sdk::Host /*host*/, const sdk::Node& node) const override {
    sdk::require_known(node, {"embed",
                              "input",
                              "token",
                              "position",
                              "matmul",
                              "head_matmul",
                              "add",
                              "mul",
                              "dot",
                              "repeat",
                              "mean",
                              "concat",
                              "concat.runs",
                              "sigmoid",
                              "tanh",
                              "signed_root",
                              "clamp",
                              "swiglu",
                              "sigmoid_gate",
                              "gelu",
                              "custom",
                              "scale",
                              "scale_by_position",
                              "slice",
                              "rms_norm",
                              "rms_norm.run",
                              "layer_norm",
                              "lookup",
                              "resample",
                              "rope",
                              "rope.placed",
                              "ngram_embed",
                              "route",
                              "route.sigmoid",
                              "indexed_matmul",
                              "indexed_rows",
                              "mix",
                              "mutual_attention",
                              "join",
                              "attention",
                              "attention.window",
                              "attention.sinks",
                              "attention.lookahead",
                              "latent_attention",
                              "select",
                              "sparse_attention",
                              "recent",
                              "convolution",
                              "convolution.dilation",
                              "gated_delta"});
    if (node.op == "gated_delta")
      require_multiple("its delta nets' key heads", node.integer("head_size"), kHeadGrain);
    if (node.op == "indexed_matmul" || node.op == "head_matmul") {
      require_multiple("its experts' widths", node.weights[0].shape().rbegin()[1], kPanelRows);
    }
  }

  sdk::Footprint plan(sdk::Host host, const sdk::Graph& graph,
                      const sdk::Limits& limits) const override {
    const Options options = read_options(host);
    return with_step_size(Model::plan(graph, limits, options), graph, limits, options.threads);
  }

  std::unique_ptr<sdk::Model> load(sdk::Host host, const sdk::Graph& graph,
                                   const sdk::Limits& limits) const override {
    return std::make_unique<Model>(graph, limits, read_options(host));
  }
};

}  // namespace
}  // namespace reprise::cpu

REPRISE_PLUGIN(reprise::cpu::Backend)
