#include "core/engine/scheduler/prompt_pictures.hpp"

#include <algorithm>
#include <limits>

#include "core/lib/base/error.hpp"

namespace reprise {

/// The first that is not over by `index`; or null.
const PlacedPicture* PromptPictures::next_from(std::uint32_t index) const {
  const auto next = std::ranges::upper_bound(pictures_, index, {}, &PlacedPicture::end);
  return next == pictures_.end() ? nullptr : &*next;
}

std::uint32_t PromptPictures::max_chunk(std::uint32_t index) {
  const PlacedPicture* const next = next_from(index);
  if (next != encoded_) release();
  if (next == nullptr) return std::numeric_limits<std::uint32_t>::max();
  if (!encoding_) encoding_ = encoder_->encode(next->picture);
  encoded_ = next;
  if (index < next->start) return next->start - index;
  if (!encoding_->done) return 0;
  if (!encoding_->fault.empty()) throw Error(encoding_->fault);
  return next->end() - index;
}

void PromptPictures::complete(Feed& feed, std::uint32_t index) {
  for (const PlacedPicture& placed : pictures_) {
    if (placed.end() > index) break;
    const Picture& picture = *placed.picture;
    feed.position_offset -=
        static_cast<std::int32_t>(picture.tokens() - std::max(picture.rows, picture.columns));
  }
  const PlacedPicture* const placed = next_from(index);
  if (placed == nullptr || index < placed->start) return;

  const Picture& picture = *placed->picture;
  const std::size_t width = encoding_->rows.size() / picture.tokens();
  const std::uint32_t first = index - placed->start;
  const std::int32_t origin = static_cast<std::int32_t>(placed->start) + feed.position_offset;
  positions_.clear();
  for (std::uint32_t token = first; token < first + feed.tokens.size(); ++token) {
    positions_.insert(positions_.end(),
                      {origin, origin + static_cast<std::int32_t>(token / picture.columns),
                       origin + static_cast<std::int32_t>(token % picture.columns)});
  }
  feed.positions = positions_;
  feed.embeddings = std::span(encoding_->rows).subspan(first * width, feed.tokens.size() * width);
}

}  // namespace reprise
