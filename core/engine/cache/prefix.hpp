#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>

namespace reprise {

/// How many leading elements two ranges share.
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

}  // namespace reprise
