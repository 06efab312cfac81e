#include "sequence.hpp"

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

[[noreturn]] void lacks_page(std::uint32_t index) {
  throw sdk::Failure("a sequence has no window page, or room for one, at token " +
                     std::to_string(std::uint64_t{index} * kPage));
}

void require_intact(const Page& page) {
  if (page.is_lost) throw sdk::Failure("the device failed while it moved a sequence's pages");
}

}  // namespace

std::unique_ptr<sdk::Sequence> Sequence::fork(std::uint32_t length) const {
  require_length(length);
  auto copy = std::make_unique<Sequence>(memory_);
  ByPool<std::vector<Move>> moves;
  for (const Pool pool : {kTokenPool, kWindowPool}) {
    const auto end = pages_[pool].lower_bound(pages_for(length));
    memory_.pools[pool].make_room(std::distance(pages_[pool].begin(), end));
    for (auto held = pages_[pool].begin(); held != end; ++held) {
      require_intact(held->second);
      Page& own = copy->pages_[pool][held->first];
      memory_.pools[pool].take(own);
      own.has_rows = true;
      moves[pool].push_back({held->second.place, own.place});
    }
  }
  for (const Pool pool : {kTokenPool, kWindowPool}) memory_.pools[pool].copy(moves[pool]);
  copy->length_ = length;
  return copy;
}

void Sequence::reserve(std::uint32_t count) {
  take_pages(kTokenPool, pages_for(length_), pages_for(std::uint64_t{length_} + count));
}

void Sequence::reserve_window(std::uint32_t count) {
  if (memory_.state.window() == 0) return;
  take_pages(kWindowPool, pages_for(length_), pages_for(std::uint64_t{length_} + count));
}

void Sequence::export_window(std::uint32_t first, std::uint32_t count, void* bytes) const {
  page_at(first, count);
  memory_.transfers.read(ranges_of(kWindowPool, first, count), bytes);
}

void Sequence::import_window(std::uint32_t first, std::uint32_t count, const void* bytes) {
  const std::uint32_t index = page_at(first, 1);
  if (pages_[kWindowPool].contains(index) || count > kPage ||
      count < std::min(kPage, length_ - first)) {
    throw sdk::Failure("import_window takes a whole page that the sequence does not hold");
  }
  take_pages(kWindowPool, index, index + 1);
  memory_.transfers.write(ranges_of(kWindowPool, first, count), bytes);
  pages_[kWindowPool][index].has_rows = true;
}

void Sequence::drop_window(std::uint32_t first) {
  const auto found = pages_[kWindowPool].find(page_at(first, 1));
  if (found == pages_[kWindowPool].end()) lacks_page(first / kPage);
  memory_.pools[kWindowPool].release(found->second);
  pages_[kWindowPool].erase(found);
}

void Sequence::clear_room(std::uint32_t count) const {
  for (const Pool pool : {kTokenPool, kWindowPool}) {
    if (!pages_[pool].empty()) clear_ranges(ranges_of(pool, length_, count));
  }
}

void Sequence::begin_export(const sdk::Export& wanted) const {
  std::vector<Transfers::Parcel> parcels;
  if (wanted.tokens != nullptr) {
    require_length(std::uint64_t{wanted.first} + wanted.count);
    parcels.push_back({ranges_of(kTokenPool, wanted.first, wanted.count), wanted.tokens});
  }
  if (wanted.window != nullptr) {
    page_at(wanted.first, wanted.count);
    parcels.push_back({ranges_of(kWindowPool, wanted.first, wanted.count), wanted.window});
  }
  if (wanted.state != nullptr && memory_.state.slots() > 0) {
    require_settled();
    if (length_ > 0) {
      parcels.push_back({settled_state(slot()), wanted.state});
    } else {
      export_state(wanted.state);  // Zeros, from no slot.
    }
  }
  memory_.transfers.begin_read(parcels, wanted.done);
}

std::uint32_t Sequence::first_seen_page(Pool pool) const {
  if (pool == kTokenPool) return 0;
  return (length_ - std::min(length_, memory_.state.window() - 1)) / kPage;
}

Pages Sequence::seen_pages(Pool pool, std::uint32_t count) {
  Pages seen;
  auto next = pages_[pool].lower_bound(first_seen_page(pool));
  for (std::uint32_t index = first_seen_page(pool); index < pages_for(length_ + count); ++index) {
    if (next == pages_[pool].end() || next->first != index) lacks_page(index);
    require_intact(next->second);
    seen.push_back(&next++->second);
  }
  return seen;
}

std::uint32_t Sequence::page_at(std::uint32_t first, std::uint32_t count) const {
  require_length(std::uint64_t{first} + count);
  if (first % kPage == 0 && count > 0 && count <= kPage) return first / kPage;
  throw sdk::Failure(std::to_string(count) + " tokens from " + std::to_string(first) +
                     " on are no window page");
}

Ranges Sequence::ranges_of(Pool pool, std::uint32_t first, std::uint32_t count) const {
  std::vector<RowRange> ranges;
  for (const std::uint32_t end = first + count; first < end; first += ranges.back().count) {
    const auto found = pages_[pool].find(first / kPage);
    if (found == pages_[pool].end()) lacks_page(first / kPage);
    require_intact(found->second);
    ranges.push_back({found->second.place * kPage + first % kPage,
                      std::min(end - first, kPage - first % kPage)});
  }
  return memory_.state.pool(pool).bytes_of(ranges);
}

void Sequence::take_pages(Pool pool, std::uint32_t first, std::uint32_t end) {
  std::map<std::uint32_t, Page>& held = pages_[pool];
  memory_.pools[pool].make_room(end - first -
                                std::distance(held.lower_bound(first), held.lower_bound(end)));
  for (std::uint32_t index = first; index < end; ++index) {
    if (!held.contains(index)) memory_.pools[pool].take(held[index]);
  }
}

void Sequence::release_pages_from(Pool pool, std::uint32_t index) {
  std::map<std::uint32_t, Page>& held = pages_[pool];
  for (auto at = held.lower_bound(index); at != held.end(); at = held.erase(at)) {
    memory_.pools[pool].release(at->second);
  }
}

bool Sequence::has_room(std::uint64_t count) const {
  return length_ + count <= pages_[kTokenPool].size() * kPage;
}

void Sequence::grow(std::uint32_t count) {
  for (std::map<std::uint32_t, Page>& held : pages_) {
    const auto end = held.lower_bound(pages_for(length_ + count));
    for (auto at = held.lower_bound(length_ / kPage); at != end; ++at) at->second.has_rows = true;
  }
  length_ += count;
}

void Sequence::shrink(std::uint32_t length) {
  for (const Pool pool : {kTokenPool, kWindowPool}) release_pages_from(pool, pages_for(length));
  length_ = length;
}

void Sequence::read_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const {
  memory_.transfers.read(ranges_of(kTokenPool, first, count), bytes);
}

/// Imported tokens bring no window, so room for one must not pass for their pages.
void Sequence::write_tokens(std::uint32_t first, std::uint32_t count, const void* bytes) {
  if (count > 0) release_pages_from(kWindowPool, first / kPage);
  memory_.transfers.write(ranges_of(kTokenPool, first, count), bytes);
}

Ranges Sequence::settled_state(std::uint32_t slot) const {
  memory_.catch_up({&slot, 1});
  return memory_.state.bytes_of_state(memory_.slots[slot].row);
}

void Sequence::read_state(std::uint32_t slot, void* bytes) const {
  memory_.transfers.read(settled_state(slot), bytes);
}

Slot& Sequence::reset_slot(std::uint32_t slot) { return memory_.slots[slot] = {2 * slot}; }

void Sequence::write_state(std::uint32_t slot, const void* bytes) {
  memory_.transfers.write(memory_.state.bytes_of_state(reset_slot(slot).row), bytes);
}

void Sequence::clear_state(std::uint32_t slot) { memory_.state.clear_state(reset_slot(slot).row); }

void Sequence::replay(std::uint32_t count) {
  Slot& own = memory_.slots[slot()];
  own = count == own.ahead ? Slot{own.other_row()} : Slot{own.row, 0, count};
}

FeedSize Sequence::begin(const sdk::Feed& feed) {
  const auto count = static_cast<std::uint32_t>(feed.tokens.size());
  begin_step(count);
  FeedSize size{count, feed.output_count, count, std::uint64_t{length_} + count};
  // The usual feed, one token and its drafts, waits whole. That saves a pass over the state.
  if (memory_.state.slots() > 0 && feed.draft_count > 0) {
    size.settled = count <= memory_.state.journal_rows() ? 0 : count - feed.draft_count;
  }
  return size;
}

void Sequence::end(const sdk::Feed& feed, const FeedSize& size) {
  end_step(size.count, feed.draft_count, size.count - size.settled);
  if (memory_.state.slots() == 0) return;
  Slot& own = memory_.slots[slot()];
  own = size.settled > 0 ? Slot{own.other_row()} : Slot{own.row, size.count};
}

}  // namespace reprise::ggml
