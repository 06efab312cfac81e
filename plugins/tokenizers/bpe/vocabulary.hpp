// A BPE tokenizer as a file describes it, whatever the file's format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <reprise/tokenizer_source.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../shared/reading.hpp"

namespace reprise::bpe {

using namespace tokenizers;

/// Cuts text at both ends of each match of a regular expression.
struct SplitRule {
  std::string pattern;
  bool keep_gaps = true;  ///< False drops the text between matches.
};

/// The rule that a byte-level pre-tokenizer has built in.
inline constexpr std::string_view kByteLevelPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// A vocabulary of characters spells a space so: U+2581.
inline constexpr std::string_view kSpaceMark = "\xE2\x96\x81";

/// What the first merges join.
enum class Alphabet : std::uint8_t {
  /// Tokens are spelled with a printable character for each byte, such as "Ġ" for a space.
  bytes,
  /// Tokens are spelled as they read, with kSpaceMark for a space. A character that has no token
  /// falls back to those of its bytes, which are spelled like "<0x0A>".
  characters
};

struct Vocabulary {
  /// These are views of the source, which has to last until the Encoder is made.
  using Merge = std::pair<std::string_view, std::string_view>;

  std::string origin;  ///< The path that messages name.
  Alphabet alphabet = Alphabet::bytes;
  std::vector<std::string> tokens;  ///< By id. Empty for an unused id.
  std::vector<Merge> merges;        ///< Spelled like `tokens`; the first is applied first.
  std::vector<AddedToken> added;
  std::vector<SplitRule> splits;  ///< Each applies to the parts that the one before made.
  bool nfc = false;
  bool ignore_merges = false;     ///< A word that is a token is taken whole.
  std::optional<Token> unknown;   ///< For a byte with no token, which is otherwise dropped.
  bool fuse_unknown = false;      ///< One `unknown` stands for a run of such bytes.
  std::vector<Token> prefix;      ///< The start tokens, if the model expects any.
  std::vector<Token> end_tokens;  ///< Those that the file may not list.

  /// Adds a merge that is spelled "left right". Throws sdk::Failure if it is not.
  void add_merge(std::string_view spelling);
};

/// `part` is what the file has and this plugin does not.
[[noreturn]] inline void decline_part(const std::string& path, const std::string& part) {
  decline(path,
          "has " + part + ", which is not supported; use a model with byte-level BPE or Gemma's");
}

/// Reads the keys tokenizer.ggml.* of a GGUF file, whose model must be "gpt2", with a pre-tokenizer
/// of gguf_conventions.hpp, or "gemma4". Throws sdk::Failure, as refusals.hpp describes.
Vocabulary read_gguf_vocabulary(const sdk::TokenizerSource& source);

/// Reads a folder's tokenizer.json. Over bytes, it supports the NFC normalizer, Split and Digits
/// pre-tokenizers before ByteLevel, and ignore_merges. Over characters, it supports Gemma's form:
/// byte_fallback, a normalizer that replaces spaces, and no splitting. Either may have added tokens
/// with all their flags, and start tokens from the post-processor. Throws sdk::Failure, as
/// refusals.hpp describes, naming any other part.
Vocabulary read_folder_vocabulary(const sdk::TokenizerSource& source);

inline Vocabulary read_vocabulary(const sdk::TokenizerSource& source) {
  return source.is_gguf() ? read_gguf_vocabulary(source) : read_folder_vocabulary(source);
}

}  // namespace reprise::bpe
