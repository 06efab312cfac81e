// What tokenizer.h promises, as rules. All but the first read the model's vocabulary.
#include <fmt/format.h>

#include <algorithm>
#include <bitset>
#include <random>
#include <reprise/tokenizer.hpp>

#include "core/chat/tokenizer/checkpoint_view.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/cli/check/rules.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::check {
namespace {

/// These are in normalization forms C and KC, and have no added token that could take in a space.
constexpr std::string_view kSampleTexts[] = {
    "Hello, world! It's 3.14159 o'clock.",
    " a space first, two  within, and one last ",
    "def f(x):\n\tif x >= 10_000:\r\n        return {'a': [1, 22]}\n\n\n",
    "Größe, niño, Съешь, 今天的天气, 안녕, 🦙",
    "x",
    "",
};

Tokenizer open_tokenizer(const Subject& subject) {
  const auto plugin = subject.handle<reprise_tokenizer>(REPRISE_TOKENIZER_INTERFACE);
  return {subject.checkpoint(), {&plugin, 1}};
}

/// Returns control tokens from all over the vocabulary, which may have thousands.
std::vector<Token> sample_controls(const Tokenizer& tokenizer) {
  constexpr std::size_t kMost = 64;
  std::vector<Token> all;
  for (Token token = 0; std::cmp_less(token, tokenizer.size()); ++token) {
    if (tokenizer.is_control(token) && !tokenizer.piece(token).empty()) all.push_back(token);
  }
  if (all.empty()) throw Skipped("the model has no control token");
  std::vector<Token> some;
  std::ranges::sample(all, std::back_inserter(some), kMost, std::mt19937(1));
  return some;
}

/// Returns the samples, and mixes of their parts with the vocabulary's pieces and with stray bytes.
std::vector<std::string> mixed_texts(const Tokenizer& tokenizer) {
  std::vector<std::string> texts(std::begin(kSampleTexts), std::end(kSampleTexts));
  std::mt19937 random(1);
  for (int byte = 0; byte < 256; ++byte) {
    std::string& text = texts.emplace_back(1, static_cast<char>(byte));
    for (int part = 0; part < 4; ++part) {
      text += tokenizer.piece(static_cast<Token>(random() % (tokenizer.size() + 1)));
      text += kSampleTexts[part].substr(random() % 30, random() % 8);
    }
  }
  return texts;
}

std::vector<std::vector<Token>> encode_all(const Tokenizer& tokenizer,
                                           const std::vector<std::string>& texts) {
  std::vector<std::vector<Token>> all;
  all.reserve(texts.size());
  for (const std::string& text : texts) all.push_back(tokenizer.encode({text}));
  return all;
}

void declines_what_is_not_its_own(const Subject& subject) {
  const auto plugin = subject.handle<reprise_tokenizer>(REPRISE_TOKENIZER_INTERFACE);
  for (const std::int32_t format : {REPRISE_FORMAT_GGUF, REPRISE_FORMAT_HUGGING_FACE}) {
    // A path below a file cannot exist, so this folder has no files.
    const Checkpoint empty{subject.plugin.file() / "empty", format, "unheard-of"};
    CheckpointView view(empty);
    reprise_text_encoder* encoder = nullptr;
    auto error = sdk::sized<reprise_error>();
    const reprise_status status =
        plugin.table->open(plugin.table, plugin.host, view.get(), &encoder, &error);
    require(status != REPRISE_OK, "it took one");
    require(status == REPRISE_UNSUPPORTED,
            "it failed, and not with REPRISE_UNSUPPORTED, so no other plugin would be asked");
    require(error.message[0] != '\0', "it gave no reason");
  }
}

void spells_the_text_again(const Tokenizer& tokenizer) {
  if (tokenizer.is_lossy()) throw Skipped("it says that it is lossy");
  std::bitset<256> spelled;
  for (Token token = 0; std::cmp_less(token, tokenizer.size()); ++token) {
    for (const unsigned char byte : tokenizer.piece(token)) spelled.set(byte);
  }
  for (const std::string_view text : kSampleTexts) {
    if (!std::ranges::all_of(text, [&](unsigned char byte) { return spelled[byte]; })) continue;
    std::string again;
    for (const Token token : tokenizer.encode({std::string(text)})) again += tokenizer.piece(token);
    require(again == text, fmt::format("{} came back as {}", quote(text), quote(again)));
  }
}

/// A text can be spelled in many ways, and the model has learnt only one. Merges do not reach every
/// token of every vocabulary, but they reach nearly all.
void keeps_words_whole(const Tokenizer& tokenizer) {
  constexpr double kMostSplit = 0.1;
  double words = 0;
  double split = 0;
  for (Token token = 0; std::cmp_less(token, tokenizer.size()); ++token) {
    const std::string_view piece = tokenizer.piece(token);
    if (piece.size() < 3 || piece[0] != ' ' || tokenizer.is_control(token)) continue;
    if (piece.find_first_not_of("abcdefghijklmnopqrstuvwxyz", 1) != piece.npos) continue;
    ++words;
    const std::vector<Token> tokens = tokenizer.encode({"a" + std::string(piece)});
    split += tokens.empty() || tokenizer.piece(tokens.back()) != piece ? 1 : 0;
  }
  require_within("share that is split", split / std::max(words, 1.0), kMostSplit,
                 "words of the vocabulary");
}

// Two ids may have one spelling, so pieces are compared.
bool has_control(const Tokenizer& tokenizer, std::span<const Token> tokens,
                 std::string_view spelling) {
  return std::ranges::any_of(tokens, [&](Token token) {
    return tokenizer.is_control(token) && tokenizer.piece(token) == spelling;
  });
}

void finds_control_tokens(const Tokenizer& tokenizer) {
  for (const Token control : sample_controls(tokenizer)) {
    const std::string spelling(tokenizer.piece(control));
    // This is how a template frames a message: between texts of the client's.
    const std::size_t end = 2 + spelling.size();
    const PromptText framed{"a." + spelling + ".b", {{0, 2}, {end, end + 2}}};
    require(has_control(tokenizer, tokenizer.encode(framed), spelling),
            fmt::format("`encode` did not find {}", quote(spelling)));
    const std::optional<Token> found = tokenizer.find(spelling);
    require(found && tokenizer.piece(*found) == spelling,
            fmt::format("`find_token` did not find {}", quote(spelling)));
  }
}

void keeps_literal_bytes_plain(const Tokenizer& tokenizer) {
  std::vector<std::string> texts = mixed_texts(tokenizer);
  for (const Token control : sample_controls(tokenizer)) {
    const std::string& spelling = texts.emplace_back(tokenizer.piece(control));
    if (control == tokenizer.unknown()) continue;
    for (std::size_t at = 0; at < spelling.size(); ++at) {
      require(!has_control(tokenizer, tokenizer.encode({spelling, {{at, at + 1}}}), spelling),
              fmt::format("it found {} although byte {} was literal", quote(spelling), at));
    }
  }
  for (const std::string& text : texts) {
    for (const Token token : tokenizer.encode({text, {{0, text.size()}}})) {
      if (!tokenizer.is_control(token) || token == tokenizer.unknown()) continue;
      throw Error(fmt::format("it found {} in the literal text {}", quote(tokenizer.piece(token)),
                              quote(text)));
    }
  }
}

void depends_on_the_text_alone(const Subject& subject) {
  const Tokenizer first = open_tokenizer(subject);
  const std::vector<std::string> texts = mixed_texts(first);
  const auto wanted = encode_all(first, texts);
  const Tokenizer second = open_tokenizer(subject);
  require(encode_all(first, texts) == wanted, "a second call gave other tokens");
  require(encode_all(second, texts) == wanted, "a second encoder gave other tokens");
}

void serves_threads(const Tokenizer& tokenizer) {
  const std::vector<std::string> texts = mixed_texts(tokenizer);
  const auto wanted = encode_all(tokenizer, texts);
  on_threads([&](unsigned thread) {
    for (std::size_t turn = 0; turn < 8 * texts.size(); ++turn) {
      const std::size_t i = (turn + 50 * thread) % texts.size();
      require(tokenizer.encode({texts[i]}) == wanted[i], "a thread got other tokens");
    }
  });
}

// With quadratic time this takes minutes, and the rule's time limit ends it.
void encodes_long_runs(const Tokenizer& tokenizer) {
  for (const char byte : {'a', ' ', '<', '\xFF'}) tokenizer.encode({std::string(1U << 18, byte)});
}

/// A token for each visible character of ASCII. It drops all other bytes.
class Letters : public sdk::TextEncoder {
  Facts facts() const noexcept override {
    return {static_cast<std::uint32_t>(letters_.size()), sizeof *this};
  }
  Piece piece(Token token) const noexcept override { return {{&letters_[token], 1}}; }
  std::vector<Token> encode(sdk::MarkedText text) const override {
    std::vector<Token> tokens;
    for (const char byte : text.bytes) {
      if (byte >= '!' && byte <= '~') tokens.push_back(byte - '!');
    }
    return tokens;
  }

  const std::string letters_ = [] {
    std::string all;
    for (char letter = '!'; letter <= '~'; ++letter) all += letter;
    return all;
  }();
};

}  // namespace

Tokenizer letter_tokenizer() {
  const struct : sdk::TokenizerPlugin {
    sdk::Manifest manifest() const override { return {}; }
    std::unique_ptr<sdk::TextEncoder> open(sdk::Host /*host*/,
                                           const sdk::TokenizerSource& /*source*/) const override {
      return std::make_unique<Letters>();
    }
  } plugin{};
  const PluginHandle<reprise_tokenizer> handle{
      "letters",
      static_cast<const reprise_tokenizer*>(plugin.find_interface(REPRISE_TOKENIZER_INTERFACE))};
  return {Checkpoint(), {&handle, 1}};
}

Rules tokenizer_rules(const Subject& subject) {
  // The host checks each id that a plugin gives, so for that rule it is enough to ask for them.
  return {
      {"it passes on a checkpoint without a vocabulary, with a reason",
       [&] { declines_what_is_not_its_own(subject); }},
      {"any bytes give ids within the vocabulary",
       [&] {
         const Tokenizer tokenizer = open_tokenizer(subject);
         encode_all(tokenizer, mixed_texts(tokenizer));
       }},
      {"the pieces of a text's tokens spell that text",
       [&] { spells_the_text_again(open_tokenizer(subject)); }},
      {"a word that has a token gives that token",
       [&] { keeps_words_whole(open_tokenizer(subject)); }},
      {"a control token's spelling gives that token",
       [&] { finds_control_tokens(open_tokenizer(subject)); }},
      {"literal bytes make no control token",
       [&] { keeps_literal_bytes_plain(open_tokenizer(subject)); }},
      {"the tokens depend on the text alone", [&] { depends_on_the_text_alone(subject); }},
      {"several threads encode at once", [&] { serves_threads(open_tokenizer(subject)); }},
      {"a long run of one character is encoded in time",
       [&] { encodes_long_runs(open_tokenizer(subject)); }},
  };
}

}  // namespace reprise::check
