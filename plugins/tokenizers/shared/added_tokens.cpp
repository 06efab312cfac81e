#include "added_tokens.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "refusals.hpp"
#include "unicode.hpp"

namespace reprise::tokenizers {
namespace {

bool stands_alone(std::string_view text, std::size_t begin, std::size_t end) {
  return (begin == 0 || !is_word_character(last_character(text.substr(0, begin)).code)) &&
         (end == text.size() || !is_word_character(first_character(text.substr(end)).code));
}

std::size_t leading_space(std::string_view text) {
  std::size_t bytes = 0;
  while (bytes < text.size()) {
    const Character character = first_character(text.substr(bytes));
    if (!is_white_space(character.code)) break;
    bytes += character.bytes;
  }
  return bytes;
}

std::size_t trailing_space(std::string_view text) {
  std::size_t bytes = 0;
  while (bytes < text.size()) {
    const Character character = last_character(text.substr(0, text.size() - bytes));
    if (!is_white_space(character.code)) break;
    bytes += character.bytes;
  }
  return bytes;
}

}  // namespace

AddedTokens::AddedTokens(std::span<const AddedToken> all, const std::string& origin,
                         const Normalize& normalize) {
  for (AddedToken token : all) {
    if (token.normalized != static_cast<bool>(normalize)) continue;
    if (token.text.size() > kMaxAddedTokenBytes) {
      refuse_damaged(origin, fmt::format("added token {} is over {} bytes long", quote(token.text),
                                         kMaxAddedTokenBytes));
    }
    if (normalize) token.text = normalize(token.text);
    if (token.text.empty()) continue;
    first_bytes_.set(static_cast<unsigned char>(token.text.front()));
    sorted_.push_back(std::move(token));
  }
  std::stable_sort(sorted_.begin(), sorted_.end(),
                   [](const AddedToken& a, const AddedToken& b) { return a.text < b.text; });
}

// The tokens that share a prefix are a range of the sorted list, with the shortest first.
const AddedToken* AddedTokens::longest_at(MarkedText text, std::size_t place) const {
  const AddedToken* longest = nullptr;
  auto first = sorted_.begin();
  auto last = sorted_.end();
  bool touches_literal = false;
  for (std::size_t depth = 0; place + depth < text.bytes.size(); ++depth) {
    const int byte = static_cast<unsigned char>(text.bytes[place + depth]);
    const auto byte_of = [depth](const AddedToken& token) {
      return depth < token.text.size() ? static_cast<unsigned char>(token.text[depth]) : -1;
    };
    first =
        std::partition_point(first, last, [&](const AddedToken& t) { return byte_of(t) < byte; });
    last =
        std::partition_point(first, last, [&](const AddedToken& t) { return byte_of(t) == byte; });
    if (first == last) break;
    touches_literal = touches_literal || text.literal[place + depth] != 0;
    if (first->text.size() == depth + 1 && !(first->control && touches_literal)) longest = &*first;
  }
  return longest;
}

std::optional<AddedTokens::Match> AddedTokens::find(MarkedText text, std::size_t from) const {
  for (std::size_t begin = from; begin < text.bytes.size(); ++begin) {
    if (!first_bytes_[static_cast<unsigned char>(text.bytes[begin])]) continue;
    const AddedToken* token = longest_at(text, begin);
    if (token == nullptr) continue;
    std::size_t end = begin + token->text.size();
    if (token->single_word && !stands_alone(text.bytes, begin, end)) {
      begin = end - 1;
      continue;
    }
    if (token->strip_left) begin -= trailing_space(text.bytes.substr(from, begin - from));
    if (token->strip_right) end += leading_space(text.bytes.substr(end));
    return Match{begin, end, token->id};
  }
  return std::nullopt;
}

}  // namespace reprise::tokenizers
