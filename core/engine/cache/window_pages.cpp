#include "core/engine/cache/window_pages.hpp"

#include <algorithm>

#include "core/engine/cache/prompt.hpp"

namespace reprise::cache {

void WindowPages::set_stored(const Stored& stored) {
  for (auto& [page, is_saved] : held_)
    is_saved = holds_whole(page) && page < stored.size() && stored[page];
}

void WindowPages::append(std::uint32_t count, bool were_stepped) {
  const std::uint32_t first = length_ / kPageTokens;
  length_ += count;
  if (window_ == 0 || !were_stepped) return;
  for (std::uint32_t page = first; page * kPageTokens < length_; ++page) held_[page] = false;
}

void WindowPages::truncate(std::uint32_t length) {
  length_ = length;
  shown_ = std::numeric_limits<std::uint32_t>::max();
  held_.erase(held_.lower_bound((length + kPageTokens - 1) / kPageTokens), held_.end());
  if (const auto part = held_.find(length / kPageTokens); part != held_.end()) part->second = false;
}

std::uint32_t WindowPages::first_seen(std::uint32_t position) const {
  return (std::max(position + 1, window_) - std::max(window_, 1U)) / kPageTokens;
}

bool WindowPages::holds_tail(std::uint32_t position) const {
  return window_ == 0 || position % kPageTokens == 0 ||
         (position <= length_ && held_.contains(position / kPageTokens));
}

std::optional<std::uint32_t> WindowPages::gap(std::uint32_t position, const Stored& stored) const {
  for (std::uint32_t page = position / kPageTokens; page-- > first_seen(position);) {
    if (!holds_whole(page) && !(page < stored.size() && stored[page])) return page;
  }
  return std::nullopt;
}

std::uint32_t WindowPages::last_position(std::uint32_t limit, const Stored& stored) const {
  for (;;) {
    if (!holds_tail(limit))
      limit = held_.contains(limit / kPageTokens) ? length_ : page_start(limit);
    const std::optional<std::uint32_t> page = gap(limit, stored);
    if (!page) return limit;
    limit = (*page + 1) * kPageTokens - 1;
  }
}

std::vector<std::uint32_t> WindowPages::spare(Keep keep) const {
  const std::uint32_t end = goal_.value_or(length_);
  std::vector<std::uint32_t> pages;
  for (const auto& item : held_) {
    // Returns whether some position from `back` before `position` up to `last` needs the page.
    const auto serves = [&](std::uint32_t position, std::uint32_t back, std::uint32_t last) {
      return item.first >= first_seen(position - std::min(position, back)) &&
             item.first * kPageTokens < last;
    };
    const auto serves_place = [&](std::uint32_t place) {
      return serves(place, kFewTokens, place + kFewTokens);
    };
    if (keep != Keep::nothing && serves(end, kPageTokens, end)) continue;
    if (keep == Keep::places &&
        (serves(std::min(shown_, end), 0, end) || std::ranges::any_of(places_, serves_place))) {
      continue;
    }
    pages.push_back(item.first);
  }
  return pages;
}

}  // namespace reprise::cache
