// A small vocabulary whose tokens straddle the seams of a reply, and random walks through it.
#pragma once

#include <algorithm>
#include <bit>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/engine/scheduler/constraint.hpp"
#include "tests/support/reply_formats.hpp"
#include "tests/support/tokenizers.hpp"

namespace reprise::test {

inline constexpr Token kEndToken = 256;
inline constexpr Token kSilentToken = 257;

/// Tokens that end a value, or the key of a property that tests/support/schemas.py may require.
inline constexpr std::string_view kEnders =
    "|'|}|]|\"|/|\n</parameter>\n|\n</parameter>\n</function>|\n</parameter>\n<parameter=|"
    "a\"|ab\"|abc\"|name\"|é\"|the the\"|a>|ab>|abc>|name>|é>|the the>|";

/// A byte's id is its value. With `added_markers`, each marker is also a token of its own.
/// Each of `controls` is one in any case.
inline std::shared_ptr<const Tokenizer> seam_tokenizer(bool added_markers,
                                                       std::span<const ExactToken> controls = {}) {
  const char* end_token = controls.empty() ? "<|end|>" : "<|stop|>";  // Harmony has the first.
  Vocabulary vocabulary{.origin = "seams",
                        .added = {{end_token, kEndToken, true}, {"<|pad|>", kSilentToken, true}},
                        .splits = {{std::string(kByteLevelPattern)}}};
  for (int byte = 0, hidden = 256; byte < 256; ++byte) {
    const int code = (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : hidden++;
    vocabulary.tokens.push_back(code < 128
                                    ? std::string(1, char(code))
                                    : std::string{char(0xC0 | code >> 6), char(0x80 | code % 64)});
  }
  vocabulary.tokens.resize(kSilentToken + 1);
  const std::string pieces =
      "{\"|\"}|\",|\":|\": |\": \"|\", \"|\"]|\"}}|}}|},|],|[{|[]|{}|\"\"|.\",|a\"| "
      "{\"|}\n|,\n|\n\n|"
      "\n  |  |\\\"|\\n|\\u|\\ud83d|\\ude00|\\u00e9|\\\\|true|false|null|10|123|0.|.5|e+|-1|name|"
      "the| the|abc|abc|ab|longerword|é|日本|😀|\xF0\x9F|\x98\x80|\xA9x|\xED\xA0|\tif|\x01z|``|`<|"
      "<tool|_call>|_call>\n{|_call>x|>\n|</|\n</|\n</parameter>\n|\n</parameter>\n</|x\n|"
      "<parameter=|parameter>|function>|<function=|<th|ink>|</think|ink>\n\n{|ink>x| [|arguments" +
      std::string(kEnders.substr(0, kEnders.size() - 1));
  for (std::size_t begin = 0, end = 0; end != pieces.npos; begin = end + 1) {
    end = pieces.find('|', begin);
    std::string spelled;
    for (const char byte : pieces.substr(begin, end - begin)) {
      spelled += vocabulary.tokens[static_cast<unsigned char>(byte)];
    }
    vocabulary.tokens.push_back(spelled);
  }
  for (const char* marker : {"<think>", "</think>", "<tool_call>", "</tool_call>"}) {
    const auto id = static_cast<Token>(vocabulary.tokens.size() + vocabulary.added.size() - 2);
    if (added_markers) vocabulary.added.push_back({marker, id});
  }
  for (const ExactToken& control : controls) {
    const auto id = static_cast<Token>(vocabulary.tokens.size() + vocabulary.added.size() - 2);
    vocabulary.added.push_back({control.spelling, id, true});
  }
  return make_shared_tokenizer(vocabulary);
}

/// Draws allowed tokens as an erratic model would, with a taste for those that end things.
class Walker {
 public:
  Walker(const Tokenizer& tokenizer, Token end, unsigned seed)
      : size_(tokenizer.size()), end_(end), random_(seed) {
    for (std::size_t token = 0; token < size_; ++token) {
      const std::string_view piece = tokenizer.piece(static_cast<Token>(token));
      if (piece.find_first_of("\"']}>,") != piece.npos) closers_.push_back(token);
      if (piece == "</think>" || kEnders.find("|" + std::string(piece) + "|") != kEnders.npos) {
        enders_.push_back(token);
      }
    }
  }

  /// -1 at a dead end.
  Token draw(std::span<const std::uint64_t> mask) {
    // It tires, or a value that may nest would grow for ever.
    const bool tired = random_() % 60 < drawn_++ && random_() % 8 != 0;
    if (has_token(mask, end_) && (tired || random_() % 8 == 0)) {
      drawn_ = 0;
      return end_;
    }
    for (int tries = tired ? 20 : 0; tries > 0; --tries) {
      const std::size_t token = enders_[random_() % enders_.size()];
      if (has_token(mask, token)) return static_cast<Token>(token);
    }
    for (int tries = random_() % 3 == 0 ? 20 : 0; tries > 0; --tries) {
      const std::size_t token = closers_[random_() % closers_.size()];
      if (has_token(mask, token)) return static_cast<Token>(token);
    }
    if (mask.empty()) return static_cast<Token>(random_() % size_);
    std::size_t count = 0;
    for (const std::uint64_t word : mask) count += std::popcount(word);
    if (count == 0) return -1;
    std::size_t word = 0;
    std::size_t skipped = random_() % count;
    for (; skipped >= std::size_t(std::popcount(mask[word])); ++word) {
      skipped -= std::popcount(mask[word]);
    }
    std::uint64_t bits = mask[word];
    for (; skipped > 0; --skipped) bits &= bits - 1;
    return static_cast<Token>(word * 64 + std::countr_zero(bits));
  }

 private:
  std::size_t size_;
  Token end_;
  std::mt19937 random_;
  std::size_t drawn_ = 0;  ///< In this reply.
  std::vector<std::size_t> closers_;
  std::vector<std::size_t> enders_;
};

}  // namespace reprise::test
