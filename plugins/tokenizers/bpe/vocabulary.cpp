#include "vocabulary.hpp"

#include <fmt/core.h>

#include <cmath>

#include "refusals.hpp"

namespace reprise::bpe {

void Vocabulary::add_merge(std::string_view spelling) {
  const std::size_t space = spelling.find(' ');
  if (space == std::string_view::npos) {
    refuse_damaged(origin, fmt::format("merge {} is not two tokens", quote(spelling)));
  }
  merges.emplace_back(spelling.substr(0, space), spelling.substr(space + 1));
}

bool Vocabulary::is_id(double number) {
  return number >= 0 && number < kMaxVocabularySize && number == std::floor(number);
}

Token Vocabulary::to_id(double number, std::string_view what) const {
  if (is_id(number)) return static_cast<Token>(number);
  refuse_damaged(
      origin, fmt::format("the id of {} is not a whole number below {}", what, kMaxVocabularySize));
}

}  // namespace reprise::bpe
