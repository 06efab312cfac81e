// All that needs ggml. A build without it has absent.cpp behind this header.
#pragma once

#include <reprise/backend.hpp>

#include "kind.hpp"

namespace reprise::ggml {

/// The folder of the ggml that this was built against; empty if there was none.
std::string built_library();

/// These load ggml and the device's driver for good.
sdk::Device describe_device(const Kind& kind, const Options& options);
sdk::Footprint plan_model(const Kind& kind, const Options& options, const sdk::Graph& graph,
                          const sdk::Limits& limits);
std::unique_ptr<sdk::Model> load_model(const Kind& kind, const Options& options,
                                       const sdk::Graph& graph, const sdk::Limits& limits);

/// Where ggml's messages go, from the first of those calls on.
void send_messages_to(sdk::Host host);

}  // namespace reprise::ggml
