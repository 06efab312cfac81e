// What several parts must agree on about a node.
#pragma once

#include <algorithm>
#include <bit>
#include <reprise/graph.hpp>

namespace reprise::ggml {

/// Extents of keys and values start and end on these. CUDA's fast attention needs that, and a graph
/// serves this many steps of decoding.
inline constexpr std::uint32_t kGrain = 256;

inline std::uint64_t whole_grains(std::uint64_t tokens) {
  return (tokens + kGrain - 1) / kGrain * kGrain;
}

inline bool is_recurrent(const sdk::Node& node) {
  return node.op == "convolution" || node.op == "gated_delta";
}

/// Attention or recurrence.
inline bool spans_tokens(const sdk::Node& node) {
  return is_recurrent(node) || node.op == "attention" || node.op == "mutual_attention";
}

/// CUDA has kernels for filters of 3, 4, 5 and 9 taps. Others get leading zeros.
inline std::int64_t padded_taps(std::int64_t taps) {
  return taps <= 5 ? std::max<std::int64_t>(taps, 3) : std::max<std::int64_t>(taps, 9);
}

/// ggml's delta net has keys and values of one size, and the GPUs have it for 32, 64 and 128. Zeros
/// fill up both. It also pairs value head h with key head h % key heads, so others are repeated.
struct DeltaShape {
  DeltaShape(const sdk::Graph& graph, const sdk::Node& node)
      : key_size(node.integer("head_size")),
        key_heads(graph.input_width(node, 0) / key_size),
        heads(graph.input_width(node, 3)),
        value_size(node.width / heads),
        size(std::bit_ceil<std::uint64_t>(std::max<std::int64_t>({32, key_size, value_size}))),
        repeats(node.integer("interleaved") != 0 || key_heads == 1 ? 1 : heads / key_heads) {}

  std::int64_t key_size;
  std::int64_t key_heads;
  std::int64_t heads;
  std::int64_t value_size;
  std::int64_t size;
  std::int64_t repeats;
};

}  // namespace reprise::ggml
