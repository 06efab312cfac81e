// A text taken apart for scoring: chunks that end on line boundaries, and the words in each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace reprise::compressors {

/// Views of texts that outlive it.
using Words = std::unordered_set<std::string_view>;

/// Runs of letters, digits and "_". Text without spaces gives a word for every few characters.
std::vector<std::string_view> words_in(std::string_view text);

/// Whether a word is spelled as only identifiers are: with "_", or an inner capital or digit.
bool is_identifier(std::string_view word);

struct Chunk {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::vector<std::uint32_t> words;  ///< In order, as places in Passage::words.

  std::size_t size() const { return end - begin; }
};

struct Passage {
  /// Only a very long line is split, after a space if it has any, and never within a character.
  explicit Passage(std::string_view whole);

  std::string_view text;
  std::vector<Chunk> chunks;            ///< They cover the text.
  std::vector<std::string_view> words;  ///< Each once.
};

}  // namespace reprise::compressors
