#include "core/chat/tokenizer/vocabulary.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/file_checks.hpp"

namespace reprise {

void Vocabulary::add_merge(std::string_view spelling) {
  const std::size_t space = spelling.find(' ');
  if (space == std::string_view::npos) {
    refuse_damaged(origin, fmt::format("merge {} is not two tokens", quote(spelling)));
  }
  merges.emplace_back(spelling.substr(0, space), spelling.substr(space + 1));
}

Token Vocabulary::to_id(double number, std::string_view what) const {
  if (number >= 0 && number < kMaxVocabularySize && number == std::floor(number)) {
    return static_cast<Token>(number);
  }
  refuse_damaged(
      origin, fmt::format("the id of {} is not a whole number below {}", what, kMaxVocabularySize));
}

}  // namespace reprise
