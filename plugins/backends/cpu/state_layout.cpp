#include "state_layout.hpp"

#include "arithmetic.hpp"

namespace reprise::cpu {

StateLayout::StateLayout(const sdk::Graph& graph, const sdk::Limits& limits,
                         const Kernels& kernels) {
  // Mutual attention never looks back at an earlier step, so such nodes use one share in turn.
  const PageShare* passing = nullptr;
  for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
    const sdk::Node& node = graph.nodes[index];
    if (node.op == "attention" || node.op == "mutual_attention") {
      const bool mutual = node.op != "attention";
      PageShare share{page_bytes(),
                      graph.input_width(node, 1) / node.integer("head_size"),
                      {limits.kv, kernels, stored_head_size(node)}};
      if (mutual && passing != nullptr && share.bytes() <= passing->bytes()) {
        share.offset = passing->offset;
        shares.emplace(index, share);
        continue;
      }
      const PageShare& added = shares.emplace(index, share).first->second;
      if (mutual) passing = &added;
      token_bytes += share.bytes() / kPoolPageTokens;
    } else if (node.op == "convolution") {
      recurrent[index] = {recurrent_floats, journal_floats};
      journal_floats += limits.draft_tokens * row_floats(node.width);
      recurrent_floats += (node.weights[0].columns() - 1) * row_floats(node.width);
    } else if (node.op == "gated_delta") {
      const DeltaShape shape(graph, node);
      if (shape.value_size % kStripColumns != 0) {
        throw sdk::Failure("its delta nets' value heads are multiples of " +
                               std::to_string(kStripColumns) + ", not " +
                               std::to_string(shape.value_size),
                           REPRISE_UNSUPPORTED);
      }
      recurrent[index] = {recurrent_floats, journal_floats};
      journal_floats += limits.draft_tokens * shape.journaled_width();
      recurrent_floats += shape.key_size * node.width;
    }
  }
}

}  // namespace reprise::cpu
