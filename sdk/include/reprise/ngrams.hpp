// Which rows an ngram_embed node gives. Every backend finds them on the host, with this.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "graph.hpp"

namespace reprise::sdk {

/// Let t[0] be the token's id, t[1] that of the one before, and so on. Before the sequence's start,
/// and before any of t[1], t[2]... that is `end`, all ids count as `end`. Head h takes the XOR of
/// t[i] * multipliers[i] for each i below lengths[h], in 64 bits. Its row is offsets[h] plus the
/// remainder of that by moduli[h]. So a plain table is one head with a length and multiplier of 1.
class NgramTable {
 public:
  /// Keeps the node's tensors, and nothing else of it.
  explicit NgramTable(const Node& node)
      : tables_(node.weights),
        multipliers_(whole(node, "multipliers")),
        lengths_(whole(node, "lengths")),
        moduli_(whole(node, "moduli")),
        offsets_(whole(node, "offsets")),
        end_(node.integer("end")) {
    std::uint64_t rows = 0;
    for (const Tensor& table : tables_) ends_.push_back(rows += table.rows());
  }

  std::size_t heads() const { return lengths_.size(); }
  /// The first table. All have its type and columns.
  const Tensor& table() const { return tables_[0]; }

  /// The row of a head, given the node's input for one token.
  std::uint64_t row(const float* ids, std::size_t head) const {
    std::uint64_t hash = 0;
    bool ended = false;
    for (std::size_t back = 0; back < lengths_[head]; ++back) {
      const float value = ids[multipliers_.size() - 1 - back];
      const bool is_token = !ended && value >= 1 && value <= 0x1p31F;
      const std::uint64_t id = is_token ? static_cast<std::uint64_t>(value) - 1 : end_;
      ended = back > 0 && id == end_;
      hash ^= id * multipliers_[back];
    }
    return offsets_[head] + hash % moduli_[head];
  }

  /// Any thread. Copies that row as it is stored.
  void read(const float* ids, std::size_t head, void* bytes) const {
    const std::uint64_t wanted = row(ids, head);
    const std::size_t table = std::ranges::upper_bound(ends_, wanted) - ends_.begin();
    tables_[table].read(wanted - (table == 0 ? 0 : ends_[table - 1]), 1, bytes);
  }

 private:
  static std::vector<std::uint64_t> whole(const Node& node, const std::string& key) {
    return {node.numbers(key).begin(), node.numbers(key).end()};
  }

  std::vector<Tensor> tables_;
  std::vector<std::uint64_t> ends_;  ///< For each table, the rows up to its end.
  std::vector<std::uint64_t> multipliers_;
  std::vector<std::uint64_t> lengths_;
  std::vector<std::uint64_t> moduli_;
  std::vector<std::uint64_t> offsets_;
  std::uint64_t end_;
};

}  // namespace reprise::sdk
