// What no outside tokenizer can judge. tests/e2e/test_tokenizer.py compares the ids.
#include <utf8proc.h>

#include <array>
#include <random>

#include "plugins/tokenizers/shared/unicode.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/damage.hpp"
#include "tests/support/tokenizers.hpp"
#include "tests/unit/chat/tokenizer/sample_files.hpp"

namespace reprise::test {
namespace {

using tokenizers::to_nfc;

constexpr Token kEnd = 300;
constexpr Token kThink = 301;

std::string utf8(std::int32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data())};
}

/// A byte's id is its value. 256 is "aa", 257 is "aaaa" and 258 is two spaces.
Vocabulary byte_vocabulary(std::string_view pattern = bpe::kSingleDigitsPattern) {
  Vocabulary vocabulary{.origin = "tiny",
                        .merges = {{"a", "a"}, {"aa", "aa"}, {"Ġ", "Ġ"}},
                        .added = {{"<|K|>", kEnd, true}, {"<think>", kThink}},
                        .splits = {{std::string(pattern)}}};
  for (int byte = 0, hidden = 256; byte < 256; ++byte) {
    const bool visible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    vocabulary.tokens.push_back(utf8(visible ? byte : hidden++));
  }
  vocabulary.tokens.insert(vocabulary.tokens.end(), {"aa", "aaaa", "ĠĠ"});
  return vocabulary;
}

std::string decode(const Tokenizer& tokenizer, const Tokens& tokens) {
  std::string text;
  for (const Token token : tokens) text += tokenizer.piece(token);
  return text;
}

std::string repeated(const std::string& unit, std::size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += unit;
  return text;
}

TEST_CASE("a control token is found unless it overlaps a literal span") {
  Vocabulary vocabulary = byte_vocabulary();
  vocabulary.nfc = GENERATE(false, true);
  vocabulary.added[0].normalized = GENERATE(false, true);
  const Tokenizer tokenizer = make_tokenizer(vocabulary);
  const std::string text =
      "e\u0301e\u0301<|K|>e\u0301<think>";  // the control token is bytes 6 to 11
  for (std::size_t begin = 0; begin < text.size(); ++begin) {
    for (std::size_t end = begin; end <= text.size(); ++end) {
      CAPTURE(begin, end);
      const Tokens tokens = tokenizer.encode({text, {{begin, end}}});
      const bool overlaps = begin < end && begin < 11 && end > 6;
      REQUIRE(std::count(tokens.begin(), tokens.end(), kEnd) == (overlaps ? 0 : 1));
      REQUIRE(tokens.back() == kThink);
      REQUIRE(decode(tokenizer, tokens) == (vocabulary.nfc ? to_nfc(text) : text));
    }
  }
}

TEST_CASE("literal text reaches a control token by no other road") {
  Vocabulary vocabulary = byte_vocabulary();
  SECTION("normalization") {
    vocabulary.nfc = vocabulary.added[0].normalized = true;
    const Tokenizer tokenizer = make_tokenizer(vocabulary);
    const std::string kelvin = "<|\u212A|>";
    CHECK(tokenizer.encode({kelvin}) == Tokens{kEnd});
    CHECK(tokenizer.encode({kelvin, {{2, 5}}}) == Tokens{'<', '|', 'K', '|', '>'});
  }
  SECTION("merges and whole words") {
    vocabulary.ignore_merges = GENERATE(false, true);
    vocabulary.added.push_back({"aaaa", 257, true});
    const Tokenizer tokenizer = make_tokenizer(vocabulary);
    CHECK(tokenizer.encode({"aaaa"}) == Tokens{257});
    CHECK(tokenizer.encode({"aaaa", {{0, 4}}}) == Tokens{256, 256});
  }
}

TEST_CASE("any bytes come back from their tokens") {
  Vocabulary vocabulary = byte_vocabulary();
  vocabulary.added[1].single_word = true;
  const Tokenizer tokenizer = make_tokenizer(vocabulary);
  vocabulary.nfc = true;
  const Tokenizer normalizing = make_tokenizer(vocabulary);
  const std::vector<std::string> parts = {
      "a",       " ",        "\n",           "é",        "\u0301",           "中",
      "<think>", "\xE4\xB8", "\xED\xA0\x80", "\xC0\x80", "\xF4\x90\x80\x80", {'\0'}};
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::string text;
    for (auto count = random() % 12; count > 0; --count) {
      text += random() % 4 == 0 ? std::string(1, static_cast<char>(random()))
                                : parts[random() % parts.size()];
    }
    REQUIRE(decode(tokenizer, tokenizer.encode({text})) == text);
    REQUIRE(decode(normalizing, normalizing.encode({text})) == to_nfc(text));
  }
}

// With quadratic time, each of these would take an hour.
TEST_CASE("a megabyte of one thing is tokenized") {
  const auto pattern = GENERATE(kByteLevelPattern, bpe::kMarksInWordsPattern);
  Vocabulary vocabulary = byte_vocabulary(pattern);
  vocabulary.nfc = true;
  const Tokenizer tokenizer = make_tokenizer(vocabulary);
  for (const char* unit :
       {"a", " ", "\n", " \n", "1", "<", "<|K", "中", "\u0F73", "\u0301\u0323", "\xFF"}) {
    CAPTURE(unit);
    const std::string text = repeated(unit, 1U << 20) + "x";
    CHECK((decode(tokenizer, tokenizer.encode({text})) == to_nfc(text)));
  }
}

TEST_CASE("a pattern that repeats a group gets the stack that it needs") {
  const Tokenizer tokenizer = make_tokenizer(byte_vocabulary(R"((?:\p{L}\p{M}*)+|.)"));
  CHECK((tokenizer.encode({repeated("a", 1U << 20)}) == Tokens(1U << 18, 257)));
}

TEST_CASE("a pattern that cannot finish gives an error") {
  const Tokenizer tokenizer = make_tokenizer(byte_vocabulary("(a|aa)+$"));
  CHECK_THAT(refusal([&] { tokenizer.encode({repeated("a", 100) + "b"}); }),
             ContainsSubstring("cannot split"));
}

TEST_CASE("an empty match cuts the text") {
  const Tokenizer tokenizer = make_tokenizer(byte_vocabulary("(?=(aaa)+$)"));
  CHECK(tokenizer.encode({"aaaaaaa"}) == Tokens{'a', 256, 'a', 256, 'a'});
}

TEST_CASE("a token is found as the file spells it, an added one first") {
  Vocabulary vocabulary = byte_vocabulary();
  vocabulary.added.push_back({"aa", 302});
  const Tokenizer tokenizer = make_tokenizer(vocabulary);
  CHECK(tokenizer.find("ĠĠ") == 258);
  CHECK(tokenizer.find("<|K|>") == kEnd);
  CHECK(tokenizer.find("aa") == 302);
  CHECK_FALSE(tokenizer.find("aaa"));
}

TEST_CASE("an id with no token has no piece") {
  const Tokenizer tokenizer = make_tokenizer(byte_vocabulary());
  CHECK(tokenizer.size() == kThink + 1);
  CHECK(tokenizer.is_control(kEnd));
  CHECK_FALSE(tokenizer.is_control(kThink));
  for (const Token token : {-1, kEnd - 1, kThink + 1}) {
    CHECK(tokenizer.piece(token).empty());
    CHECK_FALSE(tokenizer.is_control(token));
  }
}

}  // namespace
}  // namespace reprise::test
