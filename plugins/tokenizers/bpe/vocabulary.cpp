#include "vocabulary.hpp"

#include <fmt/format.h>

#include "../shared/refusals.hpp"

namespace reprise::bpe {

void Vocabulary::add_merge(std::string_view spelling) {
  const std::size_t space = spelling.find(' ');
  if (space == std::string_view::npos) {
    refuse_damaged(origin, fmt::format("merge {} is not two tokens", quote(spelling)));
  }
  merges.emplace_back(spelling.substr(0, space), spelling.substr(space + 1));
}

}  // namespace reprise::bpe
