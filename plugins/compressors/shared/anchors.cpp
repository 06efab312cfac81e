#include "anchors.hpp"

#include <span>
#include <unordered_map>

namespace reprise::compressors {
namespace {

constexpr std::size_t kNgram = 4;
/// What is in more chunks than this points to none of them.
constexpr std::size_t kRare = 4;
constexpr std::size_t kHops = 2;
constexpr std::size_t kQueryEdge = 2048;

using Holders = std::vector<std::size_t>;

/// FNV-1a, so that every platform gives the same cuts.
std::uint64_t hash_of(std::span<const std::string_view> words) {
  std::uint64_t hash = 0xCBF29CE484222325;
  const auto mix = [&](char byte) {
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  };
  for (const std::string_view word : words) {
    for (const char byte : word) mix(byte);
    mix(' ');
  }
  return hash;
}

void note(Holders& holders, std::size_t chunk) {
  if (holders.size() <= kRare && (holders.empty() || holders.back() != chunk)) {
    holders.push_back(chunk);
  }
}

/// For each of the query's n-grams, the chunks in which it ends.
std::unordered_map<std::uint64_t, Holders> find_ngrams(const Passage& passage, const Query& query) {
  std::unordered_map<std::uint64_t, Holders> found;
  std::vector<std::string_view> recent;
  for (std::size_t chunk = 0; chunk < passage.chunks.size(); ++chunk) {
    for (const std::uint32_t word : passage.chunks[chunk].words) {
      if (recent.size() == kNgram) recent.erase(recent.begin());
      recent.push_back(passage.words[word]);
      if (recent.size() < kNgram) continue;
      if (const auto hash = hash_of(recent); query.ngrams.contains(hash)) note(found[hash], chunk);
    }
  }
  return found;
}

/// By word; empty for one that is no identifier.
std::vector<Holders> find_identifiers(const Passage& passage) {
  std::vector<Holders> found(passage.words.size());
  for (std::size_t chunk = 0; chunk < passage.chunks.size(); ++chunk) {
    for (const std::uint32_t word : passage.chunks[chunk].words) {
      if (is_identifier(passage.words[word])) note(found[word], chunk);
    }
  }
  return found;
}

}  // namespace

void Query::add(std::string_view text) {
  if (text.size() > 2 * kQueryEdge) {
    add(text.substr(0, kQueryEdge));
    return add(text.substr(text.size() - kQueryEdge));
  }
  bytes += text.size() + 1;
  const std::vector<std::string_view> words = words_in(text);
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (is_identifier(words[index])) identifiers.insert(words[index]);
    if (index + kNgram <= words.size()) {
      ngrams.insert(hash_of(std::span(words).subspan(index, kNgram)));
    }
  }
}

std::vector<std::vector<std::size_t>> find_anchors(const Passage& passage, const Query& query,
                                                   std::size_t edge) {
  std::vector<std::vector<std::size_t>> ranks(2 + kHops);
  std::vector<bool> ranked(passage.chunks.size());
  const auto add = [&](std::size_t rank, const Holders& holders) {
    if (holders.size() > kRare) return;
    for (const std::size_t chunk : holders) {
      if (!ranked[chunk]) ranks[rank].push_back(chunk);
      ranked[chunk] = true;
    }
  };
  for (std::size_t index = 0; index < passage.chunks.size(); ++index) {
    const Chunk& chunk = passage.chunks[index];
    if (chunk.begin < edge || chunk.end + edge > passage.text.size()) add(0, {index});
  }
  for (const auto& [ngram, holders] : find_ngrams(passage, query)) add(1, holders);
  const std::vector<Holders> identifiers = find_identifiers(passage);
  for (std::size_t word = 0; word < identifiers.size(); ++word) {
    if (query.identifiers.contains(passage.words[word])) add(1, identifiers[word]);
  }
  for (std::size_t rank = 2; rank < ranks.size(); ++rank) {
    for (const std::size_t chunk : ranks[rank - 1]) {
      for (const std::uint32_t word : passage.chunks[chunk].words) add(rank, identifiers[word]);
    }
  }
  return ranks;
}

}  // namespace reprise::compressors
