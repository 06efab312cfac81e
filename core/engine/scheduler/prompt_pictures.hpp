// Feeds a prompt's pictures to the model, at their positions.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/engine/model/runner.hpp"
#include "core/engine/scheduler/picture_encoder.hpp"

namespace reprise {

/// Takes one prompt's pictures to the model. A feed is all text, or all within one run of a
/// picture. If the tokens of a run see each other, its feed reaches the run's end. That feed may
/// begin inside the run, since cached tokens of a run are keyed by the whole picture.
///
/// A token's position is its index, less what the runs before it have saved by sharing positions.
/// So positions follow from the prompt alone, and a resume point needs none.
class PromptPictures {
 public:
  /// The pictures and the encoder must outlive it. The encoder may be null if there are no
  /// pictures.
  PromptPictures(std::span<const PlacedPicture> pictures, PictureEncoder* encoder)
      : pictures_(pictures), encoder_(encoder) {}

  /// The most tokens that a feed from `index` on may have: 0 while it waits for a picture. Has the
  /// next picture encoded, and throws Error if that failed.
  std::uint32_t max_chunk(std::uint32_t index);
  /// Returns whether a feed from `index` on must take all of `max_chunk`.
  bool is_chunk_whole(std::uint32_t index) const;
  /// Adds what a feed from `index` on needs, after `max_chunk`. That is valid until the next call.
  void complete(Feed& feed, std::uint32_t index);
  /// Lets go of the picture in hand.
  void release() { encoding_.reset(); }

 private:
  const PlacedPicture* next_from(std::uint32_t index) const;

  std::span<const PlacedPicture> pictures_;
  PictureEncoder* encoder_;
  const Picture* encoded_ = nullptr;  ///< The picture that `encoding_` is of.
  std::shared_ptr<const Encoding> encoding_;
  std::vector<std::int32_t> positions_;
  std::vector<std::uint32_t> lookahead_;
};

}  // namespace reprise
