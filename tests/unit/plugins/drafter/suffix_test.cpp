#include <random>
#include <vector>

#include "plugins/drafters/suffix/match.hpp"
#include "tests/support/catch.hpp"

namespace reprise::drafters {
namespace {

Match plain_search(const std::vector<std::int32_t>& history) {
  Match best;
  for (std::size_t next = 1; next < history.size(); ++next) {
    std::size_t length = 0;
    while (length < std::min(next, kLongestMatch) &&
           history[next - 1 - length] == history[history.size() - 1 - length]) {
      ++length;
    }
    if (length > 0 && length >= best.length) best = {length, next};
  }
  return best;
}

TEST_CASE("the search finds what trying every place finds") {
  std::minstd_rand random(GENERATE(range(1U, 30U)));
  const std::uint32_t kinds = 1 + random() % 5;
  std::vector<std::int32_t> history;
  for (std::size_t back = 0; history.size() < 400;) {
    if (random() % 150 == 0) back = random() % (history.size() + 1);
    history.push_back(back > 0 ? history[history.size() - back] : random() % kinds);
    const Match found = longest_match(history);
    const Match expected = plain_search(history);
    REQUIRE(std::pair(found.length, found.next) == std::pair(expected.length, expected.next));
  }
}

}  // namespace
}  // namespace reprise::drafters
