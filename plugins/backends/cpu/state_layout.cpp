#include "state_layout.hpp"

#include "arithmetic.hpp"

namespace reprise::cpu {
namespace {

PageShare share_for(const sdk::Graph& graph, sdk::Value index, const reprise_kv_quantizer* kv,
                    const Kernels& kernels) {
  using Keys = KvFormat::Keys;
  const sdk::Node& node = graph.nodes[index];
  const std::size_t size = round_up(key_size(graph, node), kHeadGrain);
  // An index is small, and its rounding would choose other blocks.
  if (node.op == "select") return {0, 1, {{}, kernels, size, Keys::alone, node.integer("block")}};
  const Keys keys = node.op == "latent_attention"   ? Keys::alone
                    : node.op == "sparse_attention" ? Keys::rows
                                                    : Keys::transposed;
  return {0,
          graph.input_width(node, 1) / key_size(graph, node),
          {sdk::quantizers_for(kv, graph, index), kernels, size, keys},
          node.integer("window", 0)};
}

}  // namespace

StateLayout::StateLayout(const sdk::Graph& graph, const sdk::Limits& limits,
                         const Kernels& kernels) {
  for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
    const sdk::Node& node = graph.nodes[index];
    if (node.op.ends_with("attention") || node.op == "select") {
      const PageShare share = share_for(graph, index, limits.kv, kernels);
      std::size_t& longest =
          shares.emplace(sdk::kv_owner(graph, index), share).first->second.window;
      longest = std::min(longest, share.window) == 0 ? 0 : std::max(longest, share.window);
    } else if (node.op == "convolution" || node.op == "recent") {
      const std::size_t row = row_floats(graph.input_width(node, 0));
      recurrent[index] = {recurrent_floats, journal_floats};
      journal_floats += limits.draft_tokens * row;
      recurrent_floats += past_rows(node) * row;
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
  place_shares(graph, limits.window_tokens > 0);
}

void StateLayout::place_shares(const sdk::Graph& graph, bool keeps_windows_apart) {
  // Mutual attention never looks back at an earlier step, so such nodes use one share in turn.
  const PageShare* passing = nullptr;
  for (auto& [node, share] : shares) {
    const bool mutual = graph.nodes[node].op == "mutual_attention";
    if (mutual && passing != nullptr && share.bytes() <= passing->bytes()) {
      share.offset = passing->offset;
      continue;
    }
    if (mutual) passing = &share;
    share.is_apart = keeps_windows_apart && share.window > 0;
    if (share.is_apart) window = std::max<std::uint32_t>(window, share.window);
    std::size_t& bytes = share.is_apart ? window_token_bytes : token_bytes;
    share.offset = bytes * kPoolPageTokens;
    bytes += share.bytes() / kPoolPageTokens;
  }
  // Nodes that look no token back still use a sequence's slot, which it has only for some bytes.
  if (!recurrent.empty() && recurrent_floats == 0) recurrent_floats = row_floats(1);
}

}  // namespace reprise::cpu
