#include "sequence.hpp"

#include <cstring>

#include "node_shapes.hpp"

namespace reprise::ggml {

Pool::Pool(const State& memory, std::function<void(Replay)> replayer)
    : state(memory),
      extents(memory.pool_tokens(), std::bind_front(&State::copy_tokens, &memory)),
      replay(std::move(replayer)) {
  for (std::uint32_t slot = 0; slot < state.slots(); ++slot) free_slots.insert(slot);
}

Sequence::~Sequence() {
  cut(0);
  drop_slot();
}

std::unique_ptr<sdk::Sequence> Sequence::fork(std::uint32_t length) const {
  require_length(length);
  auto copy = std::make_unique<Sequence>(pool_);
  copy->reserve(length);
  pool_.state.copy_tokens(extent_.start, copy->extent_.start, length);
  copy->extent_.used = length;
  return copy;
}

void Sequence::reserve(std::uint32_t count) {
  if (!pool_.extents.resize(extent_, std::max(extent_.size, length() + count))) {
    throw sdk::PoolFull();
  }
}

void Sequence::truncate(std::uint32_t length) {
  require_length(length);
  cut(length);
  drop_slot();
}

void Sequence::keep(std::uint32_t count) {
  if (count > tentative_) {
    throw sdk::Failure("a sequence with " + std::to_string(tentative_) +
                       " tentative tokens was asked to keep " + std::to_string(count));
  }
  const std::uint32_t dropped = tentative_ - count;
  if (slot_ && journaled_ > dropped) pool_.replay({*slot_, journaled_ - dropped});
  cut(length() - dropped);
}

void Sequence::export_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const {
  require_length(std::uint64_t{first} + count);
  pool_.state.read_tokens(extent_.start + first, count, bytes);
}

void Sequence::import_tokens(std::uint32_t count, const void* bytes) {
  require_room(count);
  pool_.state.write_tokens(extent_.start + length(), count, bytes);
  extent_.used += count;
  drop_slot();
}

void Sequence::export_state(void* bytes) const {
  require_settled();
  if (pool_.state.slots() == 0) return;
  if (length() > 0) return pool_.state.read_slot(slot(), bytes);
  std::memset(bytes, 0, pool_.state.state_bytes());
}

void Sequence::import_state(const void* bytes) {
  require_settled();
  if (pool_.state.slots() == 0) return;
  take_slot();
  pool_.state.write_slot(slot(), bytes);
}

FeedShape Sequence::prepare(const sdk::Feed& feed) {
  const auto count = static_cast<std::uint32_t>(feed.tokens.size());
  require_room(count);
  FeedShape shape{count, feed.output_count, count,
                  0,     extent_.start,     whole_grains(length() + count)};
  if (pool_.state.slots() == 0) return shape;
  if (length() == 0) {
    take_slot();
    pool_.state.clear_slot(slot());
  }
  shape.slot = slot();
  // The usual feed, one token and its drafts, waits whole. That saves a pass over the state.
  if (feed.draft_count > 0) {
    shape.settled = count <= pool_.state.journal_rows() ? 0 : count - feed.draft_count;
  }
  return shape;
}

void Sequence::advance(const FeedShape& shape, std::uint32_t drafts) {
  extent_.used += shape.count;
  tentative_ = drafts;
  journaled_ = shape.count - shape.settled;
}

void Sequence::cut(std::uint64_t length) {
  extent_.used = length;
  tentative_ = journaled_ = 0;
  static_cast<void>(pool_.extents.resize(extent_, length));  // Shrinking cannot fail.
}

void Sequence::take_slot() {
  if (slot_) return;
  if (pool_.free_slots.empty()) {
    throw sdk::Failure("more sequences have a recurrent state than the model was loaded for");
  }
  slot_ = pool_.free_slots.extract(pool_.free_slots.begin()).value();
}

void Sequence::drop_slot() {
  if (slot_) pool_.free_slots.insert(*slot_);
  slot_.reset();
}

std::uint32_t Sequence::slot() const {
  if (!slot_) throw sdk::Failure("a sequence has no recurrent state; import_state must come first");
  return *slot_;
}

void Sequence::require_length(std::uint64_t length) const {
  if (length <= extent_.used) return;
  throw sdk::Failure("a sequence of " + std::to_string(extent_.used) + " tokens was asked for " +
                     std::to_string(length));
}

void Sequence::require_room(std::uint64_t count) const {
  require_settled();
  if (length() + count <= extent_.size) return;
  throw sdk::Failure("tokens were given to a sequence that has no room reserved for them");
}

void Sequence::require_settled() const {
  if (tentative_ > 0) throw sdk::Failure("a sequence has tentative tokens; keep must come first");
}

}  // namespace reprise::ggml
