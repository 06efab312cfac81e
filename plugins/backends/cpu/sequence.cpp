#include "sequence.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "arithmetic.hpp"

namespace reprise::cpu {

std::unique_ptr<sdk::Sequence> PagedSequence::fork(std::uint32_t length) const {
  require_length(length);
  auto copy = std::make_unique<PagedSequence>(memory_);
  copy->pages_.assign(pages_.data(), pages_.data() + divide_up(length, kPoolPageTokens));
  for (const auto page : copy->pages_) memory_.pages.share(page);
  copy->length_ = length;
  return copy;
}

void PagedSequence::reserve(std::uint32_t count) {
  if (count == 0) return;
  Pool& pool = memory_.pages;
  const std::size_t wanted =
      std::max(pages_.size(), divide_up(length_ + std::size_t{count}, kPoolPageTokens));
  const std::size_t current = length_ / kPoolPageTokens;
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

bool PagedSequence::has_room(std::uint64_t count) const {
  return length_ + count <= pages_.size() * kPoolPageTokens &&
         !memory_.pages.is_shared(pages_[length_ / kPoolPageTokens]);
}

void PagedSequence::shrink(std::uint32_t length) {
  for (; pages_.size() > divide_up(length, kPoolPageTokens); pages_.pop_back()) {
    memory_.pages.release(pages_.back());
  }
  length_ = length;
}

template <class Copy>
void PagedSequence::for_each_run(std::size_t first, std::size_t count, Copy copy) const {
  for (const auto& [node, share] : memory_.layout.shares) {
    if (first % share.format.block() != 0)
      throw sdk::Failure("an export of this graph must start with one of its blocks");
  }
  for (std::size_t done = 0; done < count;) {
    const std::size_t slot = (first + done) % kPoolPageTokens;
    const std::size_t tokens = std::min(count - done, kPoolPageTokens - slot);
    std::byte* page = page_at(first + done);
    for (const auto& [node, share] : memory_.layout.shares) {
      for (std::size_t head = 0; head < share.heads; ++head) {
        const std::size_t start = share.head(head) / kPoolPageTokens;
        const auto copy_field = [&](std::size_t offset, std::size_t bytes) {
          copy(page + (start + offset) * kPoolPageTokens + slot * bytes,
               (start + offset) * count + done * bytes, tokens * bytes);
        };
        share.format.for_each_field(copy_field);
      }
    }
    done += tokens;
  }
}

void PagedSequence::read_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const {
  for_each_run(first, count, [&](const void* stored, std::size_t offset, std::size_t size) {
    std::memcpy(static_cast<std::byte*>(bytes) + offset, stored, size);
  });
}

void PagedSequence::write_tokens(std::uint32_t first, std::uint32_t count, const void* bytes) {
  for_each_run(first, count, [&](void* stored, std::size_t offset, std::size_t size) {
    std::memcpy(stored, static_cast<const std::byte*>(bytes) + offset, size);
  });
}

void PagedSequence::read_state(std::uint32_t slot, void* bytes) const {
  std::memcpy(bytes, memory_.state(slot), memory_.slots.state_bytes());
}

void PagedSequence::write_state(std::uint32_t slot, const void* bytes) {
  std::memcpy(memory_.state(slot), bytes, memory_.slots.state_bytes());
}

void PagedSequence::clear_state(std::uint32_t slot) {
  std::memset(memory_.state(slot), 0, memory_.slots.state_bytes());
}

}  // namespace reprise::cpu
