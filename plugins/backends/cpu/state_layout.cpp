#include "state_layout.hpp"

#include "arithmetic.hpp"

namespace reprise::cpu {

StateLayout::StateLayout(const sdk::Graph& graph, const reprise_kv_quantizer* quantizer,
                         const Kernels& kernels) {
  for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
    const sdk::Node& node = graph.nodes[index];
    if (node.op == "attention") {
      const std::size_t head_size = node.integer("head_size");
      const PageShare share{
          page_bytes(), graph.input_width(node, 1) / head_size, {quantizer, kernels, head_size}};
      shares.emplace(index, share);
      token_bytes += 2 * share.heads * share.format.row_bytes();
    } else if (node.op == "convolution") {
      recurrent[index] = recurrent_floats;
      recurrent_floats += (node.weights[0].columns() - 1) * row_floats(node.width);
    } else if (node.op == "gated_delta") {
      const DeltaShape shape(graph, node);
      if (shape.value_size % kStripColumns != 0) {
        throw sdk::Failure("its delta nets' value heads are multiples of " +
                               std::to_string(kStripColumns) + ", not " +
                               std::to_string(shape.value_size),
                           REPRISE_UNSUPPORTED);
      }
      recurrent[index] = recurrent_floats;
      recurrent_floats += shape.key_size * node.width;
    }
  }
}

}  // namespace reprise::cpu
