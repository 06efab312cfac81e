// A build without ggml. Its probes refuse, so a host never asks for a model.
#include "engine.hpp"

namespace reprise::ggml {
namespace {

[[noreturn]] void refuse() { throw sdk::Failure("it was built without ggml", REPRISE_UNSUPPORTED); }

}  // namespace

std::string built_library() { return {}; }
void send_messages_to(sdk::Host /*host*/) {}

sdk::Device describe_device(const Kind& /*kind*/, const Options& /*options*/) { refuse(); }

sdk::Footprint plan_model(const Kind& /*kind*/, const Options& /*options*/,
                          const sdk::Graph& /*graph*/, const sdk::Limits& /*limits*/) {
  refuse();
}

std::unique_ptr<sdk::Model> load_model(const Kind& /*kind*/, const Options& /*options*/,
                                       const sdk::Graph& /*graph*/, const sdk::Limits& /*limits*/) {
  refuse();
}

}  // namespace reprise::ggml
