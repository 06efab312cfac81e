// A picture as the engine knows it: a key, and runs of tokens that are fed as embeddings.
// core/chat/vision/vision.hpp has a picture's whole path.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "core/lib/base/key.hpp"
#include "core/lib/base/token.hpp"

namespace reprise {

/// Neighbouring tokens of a picture for which the model is given embeddings.
struct EmbeddingRun {
  std::uint32_t count = 0;
  /// How many positions it takes. That is less than `count` if its tokens share some.
  std::uint32_t extent = 0;
  std::uint32_t first_row = 0;    ///< How many tokens the picture's earlier runs have.
  std::uint32_t text_before = 0;  ///< How many of the picture's text tokens come before it.
};

/// A picture that has been decoded once, and found sound.
struct Picture {
  Key key{};  ///< Of its pixels, and of all that turns them into tokens and embeddings.
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  Token placeholder = 0;           ///< The token that a chat template writes for it.
  std::vector<EmbeddingRun> runs;  ///< In order.
  std::vector<Token> text;         ///< The ordinary tokens around and between the runs, in order.
  std::string file;  ///< In base64, as it came. The pixels are large, and seldom needed again.

  /// The number of tokens in its runs.
  std::uint32_t rows() const {
    return runs.empty() ? 0 : runs.back().first_row + runs.back().count;
  }
  /// The number of tokens that it has in a prompt.
  std::uint32_t tokens() const { return rows() + static_cast<std::uint32_t>(text.size()); }
  std::uint64_t memory_bytes() const {
    return sizeof(Picture) + runs.size() * sizeof(EmbeddingRun) + text.size() * sizeof(Token) +
           file.size();
  }
};

/// The memory that it takes to get from a file to a picture's patches: the decoder's own buffers,
/// its result, and a turned or resized copy.
inline std::uint64_t decoding_bytes(std::uint64_t pixels) { return 9 * pixels; }

/// One run of a picture, at its place in a prompt. A picture has one of these for each run.
struct PlacedPicture {
  std::uint32_t start = 0;  ///< In the prompt's tokens.
  std::shared_ptr<const Picture> picture;
  std::uint32_t run_index = 0;

  const EmbeddingRun& run() const { return picture->runs[run_index]; }
  std::uint32_t end() const { return start + run().count; }
};

/// The tokens of a run are negative, and any so many in a row spell the picture's key. So whatever
/// compares or hashes tokens tells pictures apart.
inline constexpr std::uint32_t kKeyTokens = sizeof(Key) / sizeof(Token);

/// The token that stands for one of a picture's rows.
inline Token picture_token(const Picture& picture, std::uint32_t row) {
  std::uint32_t word = 0;
  std::memcpy(&word, &picture.key[row % kKeyTokens * sizeof word], sizeof word);
  return static_cast<Token>(word | 0x80000000U);
}

/// Appends a picture's tokens to a prompt's, and its runs to `placed`.
inline void append_picture(const std::shared_ptr<const Picture>& picture,
                           std::vector<Token>& tokens, std::vector<PlacedPicture>& placed) {
  auto text = picture->text.begin();
  for (std::uint32_t index = 0; index < picture->runs.size(); ++index) {
    const EmbeddingRun& run = picture->runs[index];
    const auto text_end = picture->text.begin() + run.text_before;
    tokens.insert(tokens.end(), text, text_end);
    text = text_end;
    placed.push_back({static_cast<std::uint32_t>(tokens.size()), picture, index});
    for (std::uint32_t row = run.first_row; row < run.first_row + run.count; ++row)
      tokens.push_back(picture_token(*picture, row));
  }
  tokens.insert(tokens.end(), text, picture->text.end());
}

}  // namespace reprise
