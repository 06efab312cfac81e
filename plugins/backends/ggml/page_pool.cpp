#include "page_pool.hpp"

#include <algorithm>

#include <reprise/backend.hpp>

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

/// A page that was read within so many steps is taken to be a running sequence's.
constexpr std::uint64_t kRecentSteps = 16;
/// 4,096 tokens.
constexpr std::size_t kFirstPlaces = 32;

std::size_t end_of(const Pages& pages) {
  std::size_t end = 0;
  for (const Page* page : pages) end = std::max(end, page->place + 1);
  return end;
}

}  // namespace

std::uint64_t rows_to_cover(std::size_t pages) {
  return with_leading_bits(whole_grains(pages * kPage), 4);
}

/// Growth copies the pool and makes all graphs anew, so it takes a quarter more. Where the card
/// cannot give that much, less will do.
void PagePool::make_room(std::size_t count) {
  const std::size_t needed = taken_ + count;
  if (needed <= places()) return;
  if (needed > most_) throw sdk::PoolFull();
  std::size_t extra =
      std::min(most_, std::max({needed, places() + places() / 4, kFirstPlaces})) - needed;
  for (; !memory_.grow(needed + extra); extra /= 4) {
    if (extra == 0) throw sdk::PoolFull();
  }
  owners_.resize(needed + extra);
}

void PagePool::take(Page& page) {
  while (owners_.at(first_free_) != nullptr) ++first_free_;
  page.place = first_free_;
  owners_[page.place] = &page;
  ++taken_;
}

void PagePool::release(const Page& page) {
  owners_[page.place] = nullptr;
  first_free_ = std::min(first_free_, page.place);
  --taken_;
}

void PagePool::copy(std::span<const Move> moves) const {
  for (std::size_t done = 0; done < moves.size(); done += kMostMoves) {
    memory_.move(moves.subspan(done, std::min(kMostMoves, moves.size() - done)));
  }
}

std::vector<Zone> PagePool::gather(std::span<const Pages> launches, std::size_t loosest) {
  ++now_;
  for (const Pages& pages : launches) {
    for (Page* page : pages) page->last_use = now_;
  }
  if (launches.size() == 1) {
    const Pages& own = launches[0];
    if (rows_to_cover(end_of(own)) > rows_to_cover(own.size())) {
      const Pages recent = recent_pages();
      const Pages& kept = recent.size() <= loosest ? recent : own;
      if (rows_to_cover(end_of(own)) > rows_to_cover(kept.size())) pack(kept, 0);
    }
    return {zone(0, end_of(own))};
  }
  std::vector<Zone> zones;
  std::size_t first = 0;
  for (const Pages& pages : launches) {
    pack(pages, first);
    zones.push_back(zone(first, pages.size()));
    first += pages.size();
  }
  return zones;
}

Pages PagePool::recent_pages() const {
  Pages recent;
  std::ranges::copy_if(owners_, std::back_inserter(recent), [&](const Page* page) {
    return page != nullptr && page->last_use > 0 && page->last_use + kRecentSteps > now_;
  });
  return recent;
}

/// Those that lie outside the places from `first` on change places with whatever else is in them.
void PagePool::pack(const Pages& pages, std::size_t first) {
  std::vector<bool> is_held(pages.size());
  std::vector<Move> pairs;
  for (const Page* page : pages) {
    if (page->place >= first && page->place - first < pages.size()) {
      is_held[page->place - first] = true;
    } else {
      pairs.push_back({page->place, 0});
    }
  }
  std::size_t next = 0;
  for (Move& pair : pairs) {
    while (is_held[next]) ++next;
    pair.to = first + next++;
  }
  constexpr std::size_t kAtOnce = kMostMoves / 2;
  for (std::size_t done = 0; done < pairs.size(); done += kAtOnce) {
    exchange(std::span(pairs).subspan(done, std::min(kAtOnce, pairs.size() - done)));
  }
}

void PagePool::exchange(std::span<const Move> pairs) {
  const auto has_rows = [&](std::size_t place) {
    return owners_[place] != nullptr && owners_[place]->has_rows;
  };
  std::vector<Move> moves;
  for (const Move& pair : pairs) {
    if (has_rows(pair.from)) moves.push_back(pair);
    if (has_rows(pair.to)) moves.push_back({pair.to, pair.from});
  }
  try {
    copy(moves);
  } catch (const TornMove&) {
    for (const Move& move : moves) {
      if (has_rows(move.to)) owners_[move.to]->is_lost = true;
    }
    throw;
  }
  for (const Move& pair : pairs) {
    std::swap(owners_[pair.from], owners_[pair.to]);
    for (const std::size_t place : {pair.from, pair.to}) {
      if (owners_[place] != nullptr) owners_[place]->place = place;
    }
    first_free_ = std::min(first_free_, pair.from);
  }
}

/// A last grain may reach into the spare place.
Zone PagePool::widened(Zone zone, std::uint64_t rows) const {
  const std::uint64_t left = ((places() + 1) * kPage - zone.first) / kGrain * kGrain;
  return {zone.first, std::min((zone.rows + rows - 1) / rows * rows, left)};
}

Zone PagePool::zone(std::size_t first, std::size_t count) const {
  return widened({first * kPage, rows_to_cover(count)}, kGrain);
}

}  // namespace reprise::ggml
