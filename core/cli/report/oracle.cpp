#include "core/cli/report/oracle.hpp"

#include <reprise/dequantize.hpp>
#include <reprise/made_tensor.hpp>

namespace reprise::report {

Oracle::Oracle(PluginRegistry& plugins, const std::string& backend, sdk::Graph graph)
    : cpu_(plugins.get<reprise_backend>("cpu", REPRISE_BACKEND_INTERFACE)),
      is_reference_(backend == cpu_.name),
      graph_(std::move(graph)) {
  for (sdk::Node& node : graph_.nodes) {
    for (sdk::Tensor& weight : node.weights) {
      if (weight.type().is_float()) continue;
      const auto decoded = std::make_shared<const sdk::MadeTensor>(
          weight.name(), REPRISE_F32, std::vector(weight.shape().begin(), weight.shape().end()),
          [stored = weight](std::uint64_t first, std::uint64_t rows, std::byte* bytes) {
            const std::vector<float> values = sdk::dequantize(stored, first, rows);
            std::memcpy(bytes, values.data(), values.size() * sizeof(float));
          });
      graph_.owned.push_back(decoded);
      weight = decoded->tensor();
    }
  }
}

std::uint32_t Oracle::joined() const {
  std::uint32_t tokens = 1;
  for (const sdk::Node& node : graph_.nodes)
    tokens *= node.op == "join" ? node.integer("count") : 1;
  return tokens;
}

check::Floats Oracle::rows(const check::ReferenceFeed& whole) const {
  if (is_reference_) return check::reference_rows(graph_, whole);
  reprise_limits limits = check::kTrialLimits;
  limits.step_tokens = limits.step_outputs = limits.context;
  limits.pictures = whole.positions != nullptr ? 1 : 0;
  const check::Trial trial(cpu_, graph_, limits);
  const auto sequence = trial.create();
  reprise_feed feed = check::feed_of(sequence, whole.tokens);
  feed.output_count /= joined();
  feed.inputs = whole.inputs;
  feed.positions = whole.positions;
  feed.lookahead = whole.lookahead;
  return trial.step({feed})[0];
}

}  // namespace reprise::report
