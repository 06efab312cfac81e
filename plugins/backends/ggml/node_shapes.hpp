// What several parts must agree on about a node.
#pragma once

#include <reprise/backend.h>

#include <algorithm>
#include <bit>
#include <reprise/graph.hpp>

namespace reprise::ggml {

/// Attention reads a multiple of so many rows, which CUDA's fast kernels need.
inline constexpr std::uint32_t kGrain = 256;

inline constexpr std::uint32_t kPage = REPRISE_WINDOW_PAGE;

inline std::uint64_t whole_grains(std::uint64_t tokens) {
  return (tokens + kGrain - 1) / kGrain * kGrain;
}

inline std::uint32_t pages_for(std::uint64_t tokens) { return (tokens + kPage - 1) / kPage; }

/// Rounds up to a number of which only the first few bits may be set.
inline std::uint64_t with_leading_bits(std::uint64_t value, int bits) {
  const std::uint64_t unit = std::max<std::uint64_t>(std::bit_floor(value) >> (bits - 1), 1);
  return (value + unit - 1) / unit * unit;
}

inline bool is_recurrent(const sdk::Node& node) {
  return node.op == "convolution" || node.op == "gated_delta" || node.op == "recent";
}

/// Attention over the pool.
inline bool is_causal_attention(const sdk::Node& node) {
  return node.op == "attention" || node.op == "latent_attention" || node.op == "sparse_attention";
}

/// Attention, selection or recurrence.
inline bool spans_tokens(const sdk::Node& node) {
  return is_recurrent(node) || node.op.ends_with("attention") || node.op == "select";
}

/// The values that a head of attention mixes. A latent's are a view of its keys, which cannot end
/// inside a quantizer's block; then all are mixed, and the result is cut.
inline std::uint32_t mixed_size(const sdk::Node& node) {
  const std::uint32_t size = node.integer("value_size", node.integer("head_size"));
  return size % 32 == 0 ? size : node.integer("head_size");
}

/// A select node. The pool has a row for each block, of which each token owns an equal part.
struct IndexShape {
  static constexpr std::int64_t kTokensAtOnce = 64;

  IndexShape(const sdk::Graph& graph, const sdk::Node& node)
      : block(node.integer("block")),
        count(node.width),
        key_size(graph.input_width(node, 1)),
        row_size((key_size + 31) / 32 * 32),
        heads(graph.input_width(node, 0) / key_size) {}

  /// Whether a zone of so many tokens has more blocks than are selected.
  bool leaves_out(std::uint64_t tokens) const { return tokens / block > count; }

  std::uint32_t block;
  std::uint32_t count;
  std::int64_t key_size;
  std::int64_t row_size;  ///< With zeros after the key, so that every block divides it.
  std::int64_t heads;
};

/// A sparse_attention node.
struct SparseShape : IndexShape {
  /// For the gathered keys in floats, and for keys and values in 16 bits.
  static constexpr std::int64_t kScratchBytes = 128 << 20;

  SparseShape(const sdk::Graph& graph, const sdk::Node& node)
      : IndexShape(graph, graph.nodes[node.inputs[3]]),
        rows(whole_grains((count + 1ULL) * block)),
        tokens_at_once(std::clamp<std::int64_t>(
            kScratchBytes / (8 * rows * graph.input_width(node, 1)), 1, kTokensAtOnce)) {}

  std::int64_t rows;  ///< That are gathered for a token.
  std::int64_t tokens_at_once;
};

/// ggml's convolution has no dilation, and with zeros between its taps a filter is too long for
/// CUDA. So such a one, like `recent`, is made of plainer ops.
inline bool is_made_of_taps(const sdk::Node& node) {
  return node.op == "recent" || (node.op == "convolution" && node.integer("dilation", 1) > 1);
}

/// The rows that such a node reads for a token.
struct Taps {
  explicit Taps(const sdk::Node& node)
      : count(node.op == "recent" ? node.integer("count") : node.weights[0].columns()),
        gap(node.integer("dilation", 1)) {}

  std::int64_t count;
  std::int64_t gap;
};

/// CUDA has kernels for filters of 3, 4, 5 and 9 taps. Others get leading zeros.
inline std::int64_t padded_taps(std::int64_t taps) {
  return taps <= 5 ? std::max<std::int64_t>(taps, 3) : std::max<std::int64_t>(taps, 9);
}

/// How many of the latest rows are the state of a convolution, or of `recent`. No tensor is empty.
inline std::int64_t kept_rows(const sdk::Node& node) {
  const Taps taps(node);
  if (!is_made_of_taps(node)) return padded_taps(taps.count) - 1;
  return std::max<std::int64_t>((taps.count - 1) * taps.gap, 1);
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
