// Anchors: the chunks of a text that the conversation is about, whatever a scorer thinks of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "passage.hpp"

namespace reprise::compressors {

/// What is being asked: the task, the latest messages, the call that a result answers.
struct Query {
  /// Of a long text, only the start and the end count.
  void add(std::string_view text);
  /// Whoever fills it should stop then: one is made for each text that is cut.
  bool is_full() const { return bytes >= (64 << 10); }

  std::size_t bytes = 0;
  std::unordered_set<std::uint64_t> ngrams;
  Words identifiers;
};

/// Chunks in ranks, the most wanted first: those within `edge` bytes of either end; those that
/// share a rare n-gram or identifier with the query; and then, a few times, those that share a rare
/// identifier with the rank before. No chunk is in two.
std::vector<std::vector<std::size_t>> find_anchors(const Passage& passage, const Query& query,
                                                   std::size_t edge);

}  // namespace reprise::compressors
