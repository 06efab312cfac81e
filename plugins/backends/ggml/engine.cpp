#include "engine.hpp"

#include "messages.hpp"
#include "model.hpp"

namespace reprise::ggml {

std::string built_library() { return REPRISE_GGML_LIBRARY; }

void send_messages_to(sdk::Host host) {
  set_message_sink([host](bool is_error, const std::string& line) {
    host.log(is_error ? REPRISE_LOG_WARNING : REPRISE_LOG_DEBUG, "ggml: " + line);
  });
}

sdk::Device describe_device(const Kind& kind, const Options& options) {
  const Device device(kind, options);
  return {device.card().name, device.card().total_bytes, device.available_bytes(),
          kind.driver_bytes, kind.always_unified || device.card().integrated};
}

sdk::Footprint plan_model(const Kind& kind, const Options& options, const sdk::Graph& graph,
                          const sdk::Limits& limits) {
  const Device device(kind, options);
  return measure(device, graph, limits, place(device, graph, limits));
}

std::unique_ptr<sdk::Model> load_model(const Kind& kind, const Options& options,
                                       const sdk::Graph& graph, const sdk::Limits& limits) {
  return std::make_unique<Model>(Device(kind, options), graph, limits);
}

}  // namespace reprise::ggml
