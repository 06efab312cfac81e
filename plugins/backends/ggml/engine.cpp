#include "engine.hpp"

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
  const std::size_t index =
      choose_card(kind.name, open_library(kind.name, options.library).cards, options.device);
  const bool unified = kind.always_unified || device.card().integrated ||
                       (kind.is_unified != nullptr && kind.is_unified(index));
  return {device.card().name, device.card().total_bytes, device.available_bytes(),
          kind.driver_bytes, unified};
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
