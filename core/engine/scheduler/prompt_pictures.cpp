#include "core/engine/scheduler/prompt_pictures.hpp"

#include <algorithm>
#include <limits>

#include "core/lib/base/error.hpp"

namespace reprise {

/// Returns the first run that is not over by `index`, or null.
const PlacedPicture* PromptPictures::next_from(std::uint32_t index) const {
  const auto next = std::ranges::upper_bound(pictures_, index, {}, &PlacedPicture::end);
  return next == pictures_.end() ? nullptr : &*next;
}

std::uint32_t PromptPictures::max_chunk(std::uint32_t index) {
  const PlacedPicture* const next = next_from(index);
  if (next == nullptr || next->picture.get() != encoded_) release();
  if (next == nullptr) return std::numeric_limits<std::uint32_t>::max();
  if (!encoding_) encoding_ = encoder_->encode(next->picture);
  encoded_ = next->picture.get();
  if (index < next->start) return next->start - index;
  if (!encoding_->done) return 0;
  if (!encoding_->fault.empty()) throw Error(encoding_->fault);
  return next->end() - index;
}

bool PromptPictures::is_chunk_whole(std::uint32_t index) const {
  const PlacedPicture* const next = next_from(index);
  return next != nullptr && index >= next->start && encoder_->whole_run_tokens() > 0;
}

void PromptPictures::complete(Feed& feed, std::uint32_t index) {
  for (const PlacedPicture& placed : pictures_) {
    if (placed.end() > index) break;
    feed.position_offset -= static_cast<std::int32_t>(placed.run().count - placed.run().extent);
  }
  const PlacedPicture* const placed = next_from(index);
  if (placed == nullptr || index < placed->start) return;

  const std::size_t first = index - placed->start;
  const std::size_t count = feed.tokens.size();
  const std::size_t width = encoding_->rows.size() / placed->picture->rows();
  feed.embeddings =
      std::span(encoding_->rows).subspan((placed->run().first_row + first) * width, count * width);
  if (is_chunk_whole(index)) {
    lookahead_.clear();
    for (std::uint32_t at = index; at < index + count; ++at)
      lookahead_.push_back(placed->end() - 1 - at);
    feed.lookahead = lookahead_;
  }

  const std::span<const std::int32_t> relative = encoding_->positions[placed->run_index];
  if (relative.empty()) return;
  const std::int32_t origin = static_cast<std::int32_t>(placed->start) + feed.position_offset;
  positions_.clear();
  for (const std::int32_t value : relative.subspan(first * kPositionAxes, count * kPositionAxes))
    positions_.push_back(origin + value);
  feed.positions = positions_;
}

}  // namespace reprise
