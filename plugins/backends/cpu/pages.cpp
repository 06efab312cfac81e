#include "pages.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "arithmetic.hpp"

namespace reprise::cpu {

PageLayout::PageLayout(const sdk::Graph& graph) {
  for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
    const sdk::Node& node = graph.nodes[index];
    if (node.op != "attention") continue;
    const std::size_t width = graph.input_width(node, 1);
    const std::size_t head_size = node.integer("head_size");
    shares[index] = {page_bytes() / sizeof(std::uint16_t), width / head_size, head_size};
    token_bytes += 2 * width * sizeof(std::uint16_t);
  }
}

PagePool::PagePool(PageLayout layout, std::size_t pages)
    : layout_(std::move(layout)),
      memory_(pages * layout_.page_bytes()),
      owners_(pages),
      free_(pages) {
  std::iota(free_.rbegin(), free_.rend(), 0);
}

PagePool::Page PagePool::take() {
  const Page page = free_.back();
  free_.pop_back();
  owners_[page] = 1;
  return page;
}

void PagePool::release(Page page) {
  if (--owners_[page] == 0) free_.push_back(page);
}

std::unique_ptr<sdk::Sequence> PagedSequence::fork(std::uint32_t length) const {
  require_length(length);
  auto copy = std::make_unique<PagedSequence>(pool_);
  copy->pages_.assign(pages_.data(), pages_.data() + divide_up(length, kPageTokens));
  for (const auto page : copy->pages_) pool_.share(page);
  copy->length_ = length;
  return copy;
}

void PagedSequence::reserve(std::uint32_t count) {
  if (count == 0) return;
  const std::size_t wanted =
      std::max(pages_.size(), divide_up(length_ + std::size_t{count}, kPageTokens));
  const std::size_t current = length_ / kPageTokens;
  const bool must_copy = current < pages_.size() && pool_.is_shared(pages_[current]);
  if (wanted - pages_.size() + (must_copy ? 1 : 0) > pool_.free_pages()) throw sdk::PoolFull();
  pages_.reserve(wanted);
  if (must_copy) {
    const PagePool::Page own = pool_.take();
    std::memcpy(pool_.data(own), pool_.data(pages_[current]), pool_.layout().page_bytes());
    pool_.release(std::exchange(pages_[current], own));
  }
  while (pages_.size() < wanted) pages_.push_back(pool_.take());
}

void PagedSequence::truncate(std::uint32_t length) {
  require_length(length);
  keep_pages(divide_up(length, kPageTokens));
  length_ = length;
}

template <class Copy>
void PagedSequence::for_each_run(std::size_t first, std::size_t count, Copy copy) const {
  constexpr std::size_t kHalf = sizeof(std::uint16_t);
  for (std::size_t done = 0; done < count;) {
    const std::size_t slot = (first + done) % kPageTokens;
    const std::size_t tokens = std::min(count - done, kPageTokens - slot);
    std::uint16_t* page = page_at(first + done);
    for (const auto& [node, share] : pool_.layout().shares) {
      const std::size_t size = share.head_size;
      for (std::size_t head = 0; head < share.heads; ++head) {
        const std::size_t start = share.keys(head) / kPageTokens * count;
        for (std::size_t i = 0; i < size; ++i) {
          copy(page + share.keys(head) + i * kPageTokens + slot, (start + i * count + done) * kHalf,
               tokens * kHalf);
        }
        copy(page + share.values(head) + slot * size, (start + (count + done) * size) * kHalf,
             tokens * size * kHalf);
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
  advance(count);
}

void PagedSequence::require_room(std::size_t count) const {
  if (count > 0 && (length_ + count > pages_.size() * kPageTokens ||
                    pool_.is_shared(pages_[length_ / kPageTokens]))) {
    throw sdk::Failure("tokens were given to a sequence that has no room reserved for them");
  }
}

void PagedSequence::require_length(std::size_t length) const {
  if (length > length_) {
    throw sdk::Failure("a sequence of " + std::to_string(length_) + " tokens was asked for " +
                       std::to_string(length));
  }
}

void PagedSequence::keep_pages(std::size_t count) {
  for (; pages_.size() > count; pages_.pop_back()) pool_.release(pages_.back());
}

}  // namespace reprise::cpu
