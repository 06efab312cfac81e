// Pictures in a conversation and in a prompt.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/lib/base/key.hpp"
#include "core/lib/base/token.hpp"

namespace reprise {

/// One that has been decoded once, and found sound.
struct Picture {
  Key key{};  ///< Of its pixels, and of all that turns them into embeddings.
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  /// The grid of tokens that the model sees of it.
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
  std::string file;  ///< As it came. The pixels are large, and seldom needed again.

  std::uint32_t tokens() const { return rows * columns; }
};

struct PlacedPicture {
  std::uint32_t start = 0;  ///< In a prompt's tokens.
  std::shared_ptr<const Picture> picture;

  std::uint32_t end() const { return start + picture->tokens(); }
};

/// A picture's tokens are negative, and each run of this many spells its key. So whatever compares
/// or hashes tokens tells pictures apart.
inline constexpr std::uint32_t kKeyTokens = sizeof(Key) / sizeof(Token);

inline Token picture_token(const Picture& picture, std::uint32_t index) {
  std::uint32_t word = 0;
  std::memcpy(&word, &picture.key[index % kKeyTokens * sizeof word], sizeof word);
  return static_cast<Token>(word | 0x80000000U);
}

/// `pictures` are in order, and each starts at the one token that a template gave for it. Replaces
/// that by the picture's tokens, and moves the starts and the `boundaries` after it.
inline void expand_pictures(std::vector<Token>& tokens, std::span<std::uint32_t> boundaries,
                            std::span<PlacedPicture> pictures) {
  if (pictures.empty()) return;
  const std::vector<std::uint32_t> before(boundaries.begin(), boundaries.end());
  std::vector<Token> expanded;
  std::uint32_t copied = 0;
  for (PlacedPicture& placed : pictures) {
    expanded.insert(expanded.end(), tokens.begin() + copied, tokens.begin() + placed.start);
    copied = placed.start + 1;
    placed.start = expanded.size();
    for (std::uint32_t index = 0; index < placed.picture->tokens(); ++index) {
      expanded.push_back(picture_token(*placed.picture, index));
    }
    for (std::size_t index = 0; index < before.size(); ++index) {
      if (before[index] >= copied) boundaries[index] += placed.picture->tokens() - 1;
    }
  }
  expanded.insert(expanded.end(), tokens.begin() + copied, tokens.end());
  tokens = std::move(expanded);
}

}  // namespace reprise
