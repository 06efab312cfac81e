// Stages that carry a state from token to token. A task takes all of a sequence's tokens, for a
// part of the state that is independent of the rest.
#include <algorithm>

#include "stage.hpp"

namespace reprise::cpu {
namespace {

using Rows = std::span<const Row>;

constexpr std::size_t kTaskChannels = 256;

/// Calls task(rows, part) for each sequence's rows and each part below `parts`.
template <class Task>
void for_each_part(const Workers& workers, Rows rows, std::size_t parts, Task task) {
  std::vector<Rows> runs;
  while (!rows.empty()) {
    const auto end = std::ranges::find_if(
        rows, [&](const Row& row) { return row.sequence != rows[0].sequence; });
    runs.emplace_back(rows.begin(), end);
    rows = {end, rows.end()};
  }
  workers.for_each(runs.size() * parts, [&](std::size_t index, std::size_t) {
    task(runs[index / parts], index % parts);
  });
}

/// From [channel][tap] to [tap][channel].
std::vector<float> taps_by_row(const sdk::Tensor& tensor, std::size_t stride) {
  const std::vector<float> stored = tensor.floats();
  const std::size_t taps = tensor.columns();
  std::vector<float> rows(taps * stride);
  for (std::size_t i = 0; i < stored.size(); ++i) rows[i % taps * stride + i / taps] = stored[i];
  return rows;
}

}  // namespace

Stage make_convolution_stage(const Bindings& bindings, const Instruction& instruction) {
  const sdk::Tensor& filter = bindings.node(instruction).weights[0];
  const FloatRows input = bindings.floats(instruction.inputs[0]);
  return [kernel = bindings.kernels.convolve, workers = &bindings.workers, input,
          output = bindings.floats(instruction.output), taps = filter.columns(),
          weights = taps_by_row(filter, input.stride),
          state = bindings.state.recurrent.at(instruction.node)](Rows all) {
    for_each_part(
        *workers, all, divide_up(input.stride, kTaskChannels), [&](Rows rows, std::size_t part) {
          const std::size_t first = part * kTaskChannels;
          kernel({rows[0].sequence->recurrent_state() + state + first, weights.data() + first,
                  input[rows[0].index] + first, output[rows[0].index] + first, input.stride,
                  std::min(kTaskChannels, input.stride - first), taps, rows.size()});
        });
  };
}

Stage make_delta_stage(const Bindings& bindings, const Instruction& instruction) {
  const sdk::Node& node = bindings.node(instruction);
  return [kernel = bindings.kernels.gated_delta, workers = &bindings.workers,
          shape = DeltaShape(bindings.graph, node), interleaved = node.integer("interleaved") != 0,
          prepared = bindings.floats(instruction.inputs[0]),
          values = bindings.floats(instruction.inputs[1]),
          output = bindings.floats(instruction.output),
          state = bindings.state.recurrent.at(instruction.node)](Rows all) {
    const std::size_t strips = shape.value_heads * shape.value_size / kStripColumns;
    for_each_part(*workers, all, strips, [&](Rows rows, std::size_t strip) {
      const std::size_t column = strip * kStripColumns;
      const std::size_t head = column / shape.value_size;
      const std::size_t key_head =
          interleaved ? head % shape.key_heads : head / (shape.value_heads / shape.key_heads);
      const std::size_t row = rows[0].index;
      const float* queries = prepared[row] + key_head * shape.key_size;
      kernel({rows[0].sequence->recurrent_state() + state + column * shape.key_size, shape.key_size,
              rows.size(), queries, queries + shape.keys(),
              prepared[row] + 2 * (shape.keys() + head), prepared.stride, values[row] + column,
              output[row] + column, values.stride});
    });
  };
}

}  // namespace reprise::cpu
