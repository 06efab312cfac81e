// A byte-level BPE tokenizer as a file describes it, whatever the file's format.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/lib/base/token.hpp"

namespace reprise {

inline constexpr std::size_t kMaxVocabularySize = 1U << 21;
inline constexpr std::size_t kMaxAddedTokenBytes = 1024;

/// A token that is found by its spelling, before the text is split into words.
struct AddedToken {
  std::string text;
  Token id = 0;
  bool control = false;
  bool normalized = false;   ///< Looked for after normalization, not before.
  bool single_word = false;  ///< Not found next to a word character.
  bool strip_left = false;   ///< Takes the white space before it.
  bool strip_right = false;  ///< Takes the white space after it.
};

/// Cuts text at both ends of each match of a regular expression.
struct SplitRule {
  std::string pattern;
  bool keep_gaps = true;  ///< False drops the text between matches.
};

/// The rule that a byte-level pre-tokenizer has built in.
inline constexpr std::string_view kByteLevelPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

struct Vocabulary {
  using Merge = std::pair<std::string, std::string>;

  std::filesystem::path origin;  ///< For errors.
  /// By id, with a printable character for each byte ("Ġ" for a space). Empty for an unused id.
  std::vector<std::string> tokens;
  std::vector<Merge> merges;  ///< Spelled like `tokens`; the first is applied first.
  std::vector<AddedToken> added;
  std::vector<SplitRule> splits;  ///< Each applies to the parts that the one before made.
  bool nfc = false;
  bool ignore_merges = false;    ///< A word that is a token is taken whole.
  std::optional<Token> unknown;  ///< For a byte with no token, which is otherwise dropped.
  bool fuse_unknown = false;     ///< One `unknown` stands for a run of such bytes.
  std::vector<Token> prefix;

  /// Adds a merge that is spelled "left right". Throws Error if it is not.
  void add_merge(std::string_view spelling);
  /// A number from the file as an id. Throws Error, naming `what`, if it cannot be one.
  Token to_id(double number, std::string_view what) const;
};

}  // namespace reprise
