// Where the state of each of a graph's nodes lies.
#pragma once

#include <map>
#include <reprise/backend.hpp>
#include <reprise/ops.hpp>

#include "arithmetic.hpp"
#include "kv_format.hpp"

namespace reprise::cpu {

/// One node's part of a page.
struct PageShare {
  std::size_t offset;
  std::size_t heads;
  KvFormat format;
  /// The longest window of the nodes that read it, or 0 if one has none.
  std::size_t window = 0;
  bool is_apart = false;  ///< It is in the window group, and so in a page of the other pool.

  std::size_t bytes() const { return heads * format.head_bytes(); }
  std::size_t head(std::size_t index) const { return offset + index * format.head_bytes(); }
};

struct DeltaShape {
  DeltaShape(const sdk::Graph& graph, const sdk::Node& node)
      : key_size(node.integer("head_size")),
        key_heads(graph.input_width(node, 0) / key_size),
        value_heads(graph.input_width(node, 3)),
        value_size(node.width / value_heads) {}

  std::size_t keys() const { return key_heads * key_size; }
  /// A prepared row: the normalised queries, the keys, then each value head's decay and beta.
  std::size_t prepared_width() const { return 2 * (keys() + value_heads); }
  std::size_t values() const { return value_heads * value_size; }
  std::size_t journaled_width() const { return row_floats(values() + prepared_width() - keys()); }
  std::size_t strip_floats() const { return key_size * kStripColumns; }

  std::size_t key_size;
  std::size_t key_heads;
  std::size_t value_heads;
  std::size_t value_size;
};

/// Offsets, in floats, in a sequence's recurrent state and in its journal.
struct RecurrentPlace {
  std::size_t state;
  std::size_t journal;
};

/// The size of a head of keys in the rows of a graph. Stored ones are padded with zeros to a size
/// that the kernels take.
inline std::size_t key_size(const sdk::Graph& graph, const sdk::Node& node) {
  return node.op == "select" ? graph.input_width(node, 1) : node.integer("head_size");
}

/// How many tokens' rows the state of a convolution or recent node has.
inline std::size_t past_rows(const sdk::Node& node) {
  if (node.op == "recent") return node.integer("count") - 1;
  return (node.weights[0].columns() - 1) * node.integer("dilation", 1);
}

struct StateLayout {
  StateLayout(const sdk::Graph& graph, const sdk::Limits& limits, const Kernels& kernels);

  std::size_t recurrent_bytes() const { return recurrent_floats * sizeof(float); }
  std::size_t journal_bytes() const { return journal_floats * sizeof(float); }
  bool has_state(sdk::Value node) const {
    return shares.contains(node) || recurrent.contains(node);
  }

  /// What a node reads, which may be an earlier node's.
  const PageShare& share_of(const sdk::Graph& graph, sdk::Value node) const {
    return shares.at(sdk::kv_owner(graph, node));
  }

  std::map<sdk::Value, PageShare> shares;  ///< By the node that writes it.
  std::size_t token_bytes = 0;
  /// The longest window of the shares that are apart, and a token's bytes in those.
  std::uint32_t window = 0;
  std::size_t window_token_bytes = 0;
  std::map<sdk::Value, RecurrentPlace> recurrent;
  std::size_t recurrent_floats = 0;
  std::size_t journal_floats = 0;

 private:
  void place_shares(const sdk::Graph& graph, bool keeps_windows_apart);
};

}  // namespace reprise::cpu
