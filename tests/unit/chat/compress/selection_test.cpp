// Chunks, anchors, and the choice of what stays of one text.
#include "plugins/compressors/shared/selection.hpp"

#include "core/lib/base/unicode.hpp"
#include "plugins/compressors/shared/anchors.hpp"
#include "tests/unit/chat/compress/desk.hpp"

namespace reprise::test {
namespace {

using compressors::Passage;

std::vector<sdk::Cut> cuts_for(const std::string& text, std::size_t budget,
                               const std::string& asked = "", double anchors = 0.25,
                               const compressors::Words& seen = {},
                               const std::vector<sdk::Cut>& earlier = {}) {
  const Passage passage(text);
  compressors::Query query;
  query.add(asked);
  const auto scores = compressors::NameScorer().score(passage, seen);
  const auto ranks = find_anchors(passage, query, 1);
  return compressors::choose_cuts({passage, scores, ranks, anchors, earlier}, budget);
}

/// Each has two names of its own, so the scorer likes them well.
std::string rich_lines(int first, int end) {
  std::string text;
  for (int line = first; line < end; ++line)
    text += fmt::format("fresh{0} = novel{0} + another{0};\n", line);
  return text;
}

TEST_CASE("any text is cut within its budget, between characters, and never uncut") {
  Author author(3);
  for (int round = 0; round < 200; ++round) {
    const std::string text = author.text(1 + author.below(round % 2 == 0 ? 12 : 3000));
    const std::size_t budget = author.below(text.size());
    CAPTURE(text, budget);
    const auto cuts =
        cuts_for(text, budget, text.substr(0, author.below(99)), author.below(5) / 4.0);
    const std::string kept = sdk::shortened(text, cuts);
    REQUIRE(kept.size() <= std::max<std::size_t>(budget, 6));
    REQUIRE(valid_utf8_length(kept) == kept.size());

    const auto deeper = cuts_for(text, budget / 2, "", 0.25, {}, cuts);
    for (const sdk::Cut& cut : cuts) {
      REQUIRE(std::ranges::any_of(deeper, [&](const sdk::Cut& wider) {
        return wider.begin <= cut.begin && wider.end >= cut.end;
      }));
    }
  }
}

TEST_CASE("chunks cover any bytes, and end on line boundaries where there are lines") {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string text(random() % 2000, '\0');
    for (char& byte : text) byte = round % 3 == 0 ? '\x80' : static_cast<char>(random());
    std::size_t done = 0;
    for (const auto& chunk : Passage(text).chunks) {
      REQUIRE((chunk.begin == done && chunk.end > done));
      done = chunk.end;
    }
    REQUIRE(done == text.size());
  }
  const std::string code = "}\n\n" + rich_lines(0, 9) + std::string(300, 'x') + "\n}\n";
  for (const auto& chunk : Passage(code).chunks) CHECK(code[chunk.end - 1] == '\n');
}

TEST_CASE("names that the prompt has shown give way to new ones") {
  const std::string old = rich_lines(0, 30);
  const auto words = compressors::words_in(old);
  const std::string text = old + rich_lines(30, 40);
  const std::string kept =
      sdk::shortened(text, cuts_for(text, 450, "", 0, {words.begin(), words.end()}));
  CHECK_THAT(kept, ContainsSubstring(rich_lines(30, 40)));
}

TEST_CASE("anchors are followed from the query, and from each other") {
  const std::vector<std::string> lines{
      "a = b_key + c_key + 1 + 2 + 3;\n", "d = c_key + e_key + 1 + 2 + 3;\n",
      "f = e_key + 1 + 2 + 3 + 4 + 5;\n", "so it is up to us, as it was...\n"};
  std::string text = rich_lines(0, 20);
  for (int index = 0; index < 4; ++index)
    text += lines[index] + rich_lines(20 * index + 20, 20 * index + 40);
  const std::string asked = "Fix b_key: it is up to you";
  for (const std::string& line : lines) {
    CHECK_THAT(sdk::shortened(text, cuts_for(text, 1200, asked)), ContainsSubstring(line));
    CHECK_THAT(sdk::shortened(text, cuts_for(text, 1200)), !ContainsSubstring(line));
  }
}

TEST_CASE("the cap on anchors holds when every line is one") {
  const std::string old = rich_lines(0, 50);
  const auto words = compressors::words_in(old);
  const std::string text = old + rich_lines(50, 100);
  const std::string kept =
      sdk::shortened(text, cuts_for(text, 1200, old, 0.25, {words.begin(), words.end()}));
  std::size_t anchored = 0;
  for (int line = 0; line < 50; ++line) {
    const std::string one = rich_lines(line, line + 1);
    if (kept.find(one) != kept.npos) anchored += one.size();
  }
  CHECK(anchored > 150);
  CHECK(anchored <= 300);
}

}  // namespace
}  // namespace reprise::test
