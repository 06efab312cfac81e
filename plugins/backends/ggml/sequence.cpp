#include "sequence.hpp"

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

std::uint32_t pages_for(std::uint64_t tokens) { return (tokens + kPage - 1) / kPage; }

[[noreturn]] void lacks_page(std::uint32_t index) {
  throw sdk::Failure("a sequence has no window page, or room for one, at token " +
                     std::to_string(std::uint64_t{index} * kPage));
}

}  // namespace

Pool::Pool(const State& memory, std::function<void(Replay)> replayer)
    : state(memory),
      extents(memory.pool_tokens(), std::bind_front(&TokenRows::copy, &memory.tokens())),
      window_pages(memory.window() > 0 ? memory.window_tokens() / kPage : 0,
                   [&memory](std::size_t from, std::size_t to) {
                     memory.windows().copy(from * kPage, to * kPage, kPage);
                   }),
      slots(memory.slots(), memory.state_bytes()),
      replay(std::move(replayer)) {}

std::unique_ptr<sdk::Sequence> Sequence::fork(std::uint32_t length) const {
  require_length(length);
  const decltype(pages_) held(pages_.begin(), pages_.lower_bound(pages_for(length)));
  if (held.size() > pool_.window_pages.free_places()) throw sdk::PoolFull();
  auto copy = std::make_unique<Sequence>(pool_);
  copy->reserve(length);
  pool_.state.tokens().copy(extent_.start, copy->extent_.start, length);
  copy->extent_.used = length;
  for (const auto& [index, page] : held) {
    WindowPage& own = copy->take_page(index);
    pool_.state.windows().copy(page.place * kPage, own.place * kPage, kPage);
    own.has_rows = true;
  }
  return copy;
}

void Sequence::reserve(std::uint32_t count) {
  if (!pool_.extents.resize(extent_, std::max(extent_.size, extent_.used + count))) {
    throw sdk::PoolFull();
  }
}

void Sequence::reserve_window(std::uint32_t count) {
  if (pool_.state.window() == 0) return;
  std::vector<std::uint32_t> wanted;
  for (std::uint32_t index = pages_for(length()); index < pages_for(extent_.used + count);
       ++index) {
    if (!pages_.contains(index)) wanted.push_back(index);
  }
  if (wanted.size() > pool_.window_pages.free_places()) throw sdk::PoolFull();
  for (const std::uint32_t index : wanted) take_page(index);
}

void Sequence::export_window(std::uint32_t first, std::uint32_t count, void* bytes) const {
  const auto found = pages_.find(page_at(first, count));
  if (found == pages_.end()) lacks_page(first / kPage);
  pool_.state.windows().read(found->second.place * kPage, count, bytes);
}

void Sequence::import_window(std::uint32_t first, std::uint32_t count, const void* bytes) {
  const std::uint32_t index = page_at(first, count);
  if (pages_.contains(index) || count != std::min(kPage, length() - first)) {
    throw sdk::Failure("import_window takes a whole page that the sequence does not hold");
  }
  if (pool_.window_pages.free_places() == 0) throw sdk::PoolFull();
  WindowPage& page = take_page(index);
  pool_.state.windows().write(page.place * kPage, count, bytes);
  page.has_rows = true;
}

void Sequence::drop_window(std::uint32_t first) {
  const auto found = pages_.find(page_at(first, 1));
  if (found == pages_.end()) lacks_page(first / kPage);
  pool_.window_pages.release(found->second);
  pages_.erase(found);
}

std::uint32_t Sequence::first_seen_page() const {
  return (length() - std::min(length(), pool_.state.window() - 1)) / kPage;
}

WindowPages::Run Sequence::window_run(std::uint64_t count) {
  WindowPages::Run run;
  for (std::uint32_t index = first_seen_page(); index < pages_for(length() + count); ++index) {
    if (!pages_.contains(index)) lacks_page(index);
    run.push_back(&pages_.at(index));
  }
  return run;
}

std::uint32_t Sequence::page_at(std::uint32_t first, std::uint32_t count) const {
  require_length(std::uint64_t{first} + count);
  if (first % kPage == 0 && count > 0 && count <= kPage) return first / kPage;
  throw sdk::Failure(std::to_string(count) + " tokens from " + std::to_string(first) +
                     " on are no window page");
}

WindowPage& Sequence::take_page(std::uint32_t index) {
  WindowPage& page = pages_[index];
  pool_.window_pages.take(page);
  return page;
}

void Sequence::release_pages_from(std::uint32_t index) {
  for (auto at = pages_.lower_bound(index); at != pages_.end(); at = pages_.erase(at)) {
    pool_.window_pages.release(at->second);
  }
}

/// Imported tokens bring no window, so room for one must not pass for their pages.
void Sequence::write_tokens(std::uint32_t first, std::uint32_t count, const void* bytes) {
  if (count > 0) release_pages_from(first / kPage);
  pool_.state.tokens().write(extent_.start + first, count, bytes);
}

FeedShape Sequence::prepare(const sdk::Feed& feed) {
  const auto count = static_cast<std::uint32_t>(feed.tokens.size());
  begin_step(count);
  FeedShape shape{count, feed.output_count, count,
                  0,     extent_.start,     whole_grains(extent_.used + count)};
  if (pool_.state.slots() == 0) return shape;
  shape.slot = slot();
  // The usual feed, one token and its drafts, waits whole. That saves a pass over the state.
  if (feed.draft_count > 0) {
    shape.settled = count <= pool_.state.journal_rows() ? 0 : count - feed.draft_count;
  }
  return shape;
}

void Sequence::shrink(std::uint32_t length) {
  release_pages_from(pages_for(length));
  extent_.used = length;
  static_cast<void>(pool_.extents.resize(extent_, length));  // Shrinking cannot fail.
}

}  // namespace reprise::ggml
