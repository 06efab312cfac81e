#include "sequence.hpp"

#include "node_shapes.hpp"

namespace reprise::ggml {

Pool::Pool(const State& memory, std::function<void(Replay)> replayer)
    : state(memory),
      extents(memory.pool_tokens(), std::bind_front(&State::copy_tokens, &memory)),
      slots(memory.slots(), memory.state_bytes()),
      replay(std::move(replayer)) {}

std::unique_ptr<sdk::Sequence> Sequence::fork(std::uint32_t length) const {
  require_length(length);
  auto copy = std::make_unique<Sequence>(pool_);
  copy->reserve(length);
  pool_.state.copy_tokens(extent_.start, copy->extent_.start, length);
  copy->extent_.used = length;
  return copy;
}

void Sequence::reserve(std::uint32_t count) {
  if (!pool_.extents.resize(extent_, std::max(extent_.size, extent_.used + count))) {
    throw sdk::PoolFull();
  }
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
  extent_.used = length;
  static_cast<void>(pool_.extents.resize(extent_, length));  // Shrinking cannot fail.
}

}  // namespace reprise::ggml
