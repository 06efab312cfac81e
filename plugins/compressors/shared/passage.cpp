#include "passage.hpp"

#include <algorithm>
#include <unordered_map>

namespace reprise::compressors {
namespace {

/// Shorter lines, such as a lone brace, go with the next.
constexpr std::size_t kShortestChunk = 24;
constexpr std::size_t kLongestLine = 320;
constexpr std::size_t kLinePiece = 96;
/// Of letters outside ASCII: about four of a script that has no spaces.
constexpr std::size_t kLongestForeignRun = 12;

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }
bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
bool is_capital(char byte) { return byte >= 'A' && byte <= 'Z'; }

bool starts_letter(char byte) {
  const auto code = static_cast<unsigned char>(byte);
  // U+2000 to U+2FFF are punctuation and symbols, and four bytes are mostly emoji.
  if (code >= 0x80) return code >= 0xC3 && code != 0xE2 && code < 0xF0;
  return is_digit(byte) || is_capital(byte) || (byte >= 'a' && byte <= 'z') || byte == '_';
}

std::size_t next_character(std::string_view text, std::size_t place) {
  while (++place < text.size() && is_continuation(text[place])) {
  }
  return place;
}

/// Where a piece of a long line ends: after a space, or failing that, after a word.
std::size_t end_of_piece(std::string_view text, std::size_t begin) {
  const std::string_view late = text.substr(begin + kLinePiece / 2, kLinePiece / 2);
  std::size_t last = late.rfind(' ');
  if (last == late.npos) last = late.find_last_of(",;:{}[]()<>/\"");
  if (last == late.npos) last = late.size() - 1;
  return next_character(text, begin + kLinePiece / 2 + last);
}

std::vector<Chunk> chunks_of(std::string_view text) {
  std::vector<Chunk> chunks;
  std::size_t begin = 0;
  const auto close = [&](std::size_t end) {
    chunks.push_back({begin, end});
    begin = end;
  };
  for (std::size_t line = 0; line < text.size();) {
    const std::size_t end = std::min(text.find('\n', line), text.size() - 1) + 1;
    if (end - line > kLongestLine) {
      while (begin + kLinePiece + kShortestChunk < end) close(end_of_piece(text, begin));
    }
    const bool is_boundary = end == text.size() || !is_continuation(text[end]);
    if (begin < end && is_boundary && (end - begin >= kShortestChunk || end == text.size())) {
      close(end);
    }
    line = end;
  }
  return chunks;
}

}  // namespace

std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  for (std::size_t place = 0; place < text.size();) {
    const std::size_t begin = place;
    std::size_t foreign = 0;
    while (place < text.size() && starts_letter(text[place]) && foreign < kLongestForeignRun) {
      const std::size_t next = next_character(text, place);
      if (next - place > 2) foreign += next - place;
      place = next;
    }
    if (place > begin) {
      words.push_back(text.substr(begin, place - begin));
    } else {
      ++place;
    }
  }
  return words;
}

bool is_identifier(std::string_view word) {
  return word.size() >= 4 && !is_digit(word.front()) &&
         std::any_of(word.begin() + 1, word.end(),
                     [](char byte) { return byte == '_' || is_capital(byte) || is_digit(byte); });
}

Passage::Passage(std::string_view whole) : text(whole), chunks(chunks_of(whole)) {
  std::unordered_map<std::string_view, std::uint32_t> places;
  for (Chunk& chunk : chunks) {
    for (const std::string_view word : words_in(text.substr(chunk.begin, chunk.size()))) {
      const auto [place, is_new] = places.try_emplace(word, words.size());
      if (is_new) words.push_back(word);
      chunk.words.push_back(place->second);
    }
  }
}

}  // namespace reprise::compressors
