#include "sequence.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "arithmetic.hpp"

namespace reprise::cpu {

std::unique_ptr<sdk::Sequence> PagedSequence::fork(std::uint32_t length) const {
  require_length(length);
  auto copy = std::make_unique<PagedSequence>(memory_);
  copy->pages_.assign(pages_.data(), pages_.data() + divide_up(length, kPageTokens));
  for (const auto page : copy->pages_) memory_.pages.share(page);
  copy->length_ = length;
  return copy;
}

void PagedSequence::reserve(std::uint32_t count) {
  if (count == 0) return;
  Pool& pool = memory_.pages;
  const std::size_t wanted =
      std::max(pages_.size(), divide_up(length_ + std::size_t{count}, kPageTokens));
  const std::size_t current = length_ / kPageTokens;
  const bool must_copy = current < pages_.size() && pool.is_shared(pages_[current]);
  pages_.reserve(wanted);
  const auto taken = pool.take(wanted - pages_.size() + (must_copy ? 1 : 0));
  if (!taken) throw sdk::PoolFull();
  auto next = taken->begin();
  if (must_copy) {
    const Pool::Piece own = *next++;
    std::memcpy(pool.data(own), pool.data(pages_[current]), memory_.layout.page_bytes());
    pool.release(std::exchange(pages_[current], own));
  }
  pages_.insert(pages_.end(), next, taken->end());
}

void PagedSequence::truncate(std::uint32_t length) {
  require_length(length);
  cut(length);
  drop_slot();
}

void PagedSequence::keep(std::uint32_t count) {
  if (count > tentative_) {
    throw sdk::Failure("a sequence with " + std::to_string(tentative_) +
                       " tentative tokens was asked to keep " + std::to_string(count));
  }
  if (count > 0 && slot_) memory_.replay(*this, count);
  cut(length_ - tentative_ + count);
}

template <class Copy>
void PagedSequence::for_each_run(std::size_t first, std::size_t count, Copy copy) const {
  for (std::size_t done = 0; done < count;) {
    const std::size_t slot = (first + done) % kPageTokens;
    const std::size_t tokens = std::min(count - done, kPageTokens - slot);
    std::byte* page = page_at(first + done);
    for (const auto& [node, share] : memory_.layout.shares) {
      for (std::size_t head = 0; head < share.heads; ++head) {
        const std::size_t start = share.head(head) / kPageTokens;
        const auto copy_field = [&](std::size_t offset, std::size_t bytes) {
          copy(page + (start + offset) * kPageTokens + slot * bytes,
               (start + offset) * count + done * bytes, tokens * bytes);
        };
        share.format.for_each_field(copy_field);
        copy_field(share.format.row_bytes(), share.format.row_bytes());
      }
    }
    done += tokens;
  }
}

void PagedSequence::export_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const {
  require_length(std::size_t{first} + count);
  for_each_run(first, count, [&](const void* stored, std::size_t offset, std::size_t size) {
    std::memcpy(static_cast<std::byte*>(bytes) + offset, stored, size);
  });
}

void PagedSequence::import_tokens(std::uint32_t count, const void* bytes) {
  require_room(count);
  for_each_run(length_, count, [&](void* stored, std::size_t offset, std::size_t size) {
    std::memcpy(stored, static_cast<const std::byte*>(bytes) + offset, size);
  });
  advance(count, 0);
  drop_slot();
}

void PagedSequence::export_state(void* bytes) const {
  require_settled();
  const std::size_t size = memory_.layout.recurrent_bytes();
  if (size == 0) return;
  if (length_ == 0) {
    std::memset(bytes, 0, size);
  } else {
    std::memcpy(bytes, recurrent_state(), size);
  }
}

void PagedSequence::import_state(const void* bytes) {
  require_settled();
  if (memory_.layout.recurrent_bytes() == 0) return;
  take_slot();
  std::memcpy(recurrent_state(), bytes, memory_.layout.recurrent_bytes());
}

float* PagedSequence::recurrent_state() const {
  if (memory_.layout.recurrent_bytes() == 0) return nullptr;
  if (!slot_) throw sdk::Failure("a sequence has no recurrent state; import_state must come first");
  return reinterpret_cast<float*>(memory_.slots.data(*slot_));
}

void PagedSequence::prepare_step(std::size_t count) {
  require_room(count);
  if (length_ == 0 && memory_.layout.recurrent_bytes() > 0) {
    take_slot();
    std::memset(recurrent_state(), 0, memory_.layout.recurrent_bytes());
  }
  recurrent_state();
}

void PagedSequence::require_room(std::size_t count) const {
  require_settled();
  if (count > 0 && (length_ + count > pages_.size() * kPageTokens ||
                    memory_.pages.is_shared(pages_[length_ / kPageTokens]))) {
    throw sdk::Failure("tokens were given to a sequence that has no room reserved for them");
  }
}

void PagedSequence::require_length(std::size_t length) const {
  if (length > length_) {
    throw sdk::Failure("a sequence of " + std::to_string(length_) + " tokens was asked for " +
                       std::to_string(length));
  }
}

void PagedSequence::require_settled() const {
  if (tentative_ > 0) throw sdk::Failure("a sequence has tentative tokens; keep must come first");
}

void PagedSequence::cut(std::uint32_t length) {
  for (; pages_.size() > divide_up(length, kPageTokens); pages_.pop_back()) {
    memory_.pages.release(pages_.back());
  }
  length_ = length;
  tentative_ = 0;
}

void PagedSequence::take_slot() {
  if (slot_) return;
  const auto taken = memory_.slots.take(1);
  if (!taken) {
    throw sdk::Failure("more sequences have a recurrent state than the model was loaded for");
  }
  slot_ = taken->front();
}

void PagedSequence::drop_slot() {
  if (slot_) memory_.slots.release(*slot_);
  slot_.reset();
}

}  // namespace reprise::cpu
