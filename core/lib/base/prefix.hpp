// What begins with what.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

namespace reprise {

/// Returns how many leading elements two ranges share.
template <class A, class B>
std::size_t common_prefix(const A& a, const B& b) {
  return std::mismatch(std::begin(a), std::end(a), std::begin(b), std::end(b)).first -
         std::begin(a);
}

template <class A, class B>
bool is_prefix(const A& part, const B& whole) {
  return std::size(part) <= std::size(whole) &&
         std::equal(std::begin(part), std::end(part), std::begin(whole));
}

/// Looks for a text in a stream of bytes. It is Knuth-Morris-Pratt, so that a long text costs no
/// more for each byte than a short one.
struct StreamMatcher {
  explicit StreamMatcher(std::string wanted) : text(std::move(wanted)), borders(text.size()) {
    for (std::size_t index = 1; index < text.size(); ++index) {
      borders[index] = after(borders[index - 1], text[index]);
    }
  }
  /// Returns how much of the text a stream ends in, if `byte` follows `length` bytes of it.
  std::size_t after(std::size_t length, char byte) const {
    while (length > 0 && text[length] != byte) length = borders[length - 1];
    return text[length] == byte ? length + 1 : 0;
  }

  std::string text;
  std::vector<std::size_t> borders;
  std::size_t matched = 0;
};

}  // namespace reprise
