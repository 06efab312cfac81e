// Keys and values live in pages of kPageTokens tokens, which sequences share until one writes.
#pragma once

#include <cstdint>
#include <map>
#include <reprise/backend.hpp>
#include <vector>

#include "kernels/kernels.hpp"
#include "region.hpp"

namespace reprise::cpu {

/// Where one attention node's heads lie in a page, in f16 values.
struct PageShare {
  std::size_t offset;
  std::size_t heads;
  std::size_t head_size;

  std::size_t keys(std::size_t head) const { return offset + head * 2 * head_size * kPageTokens; }
  std::size_t values(std::size_t head) const { return keys(head) + head_size * kPageTokens; }
};

struct PageLayout {
  explicit PageLayout(const sdk::Graph& graph);
  std::size_t page_bytes() const { return token_bytes * kPageTokens; }

  std::map<sdk::Value, PageShare> shares;
  std::size_t token_bytes = 0;
};

class PagePool {
 public:
  using Page = std::uint32_t;

  PagePool(PageLayout layout, std::size_t pages);

  const PageLayout& layout() const { return layout_; }
  std::uint16_t* data(Page page) const {
    return reinterpret_cast<std::uint16_t*>(memory_.data() + page * layout_.page_bytes());
  }
  std::size_t free_pages() const { return free_.size(); }
  bool is_shared(Page page) const { return owners_[page] > 1; }

  /// There must be a free page. Its contents are arbitrary.
  Page take();
  void share(Page page) { ++owners_[page]; }
  void release(Page page);

 private:
  PageLayout layout_;
  Region memory_;
  std::vector<std::uint32_t> owners_;
  std::vector<Page> free_;  ///< The last freed is taken first, so untouched memory stays so.
};

class PagedSequence : public sdk::Sequence {
 public:
  explicit PagedSequence(PagePool& pool) : pool_(pool) {}
  PagedSequence(const PagedSequence&) = delete;
  PagedSequence& operator=(const PagedSequence&) = delete;
  ~PagedSequence() override { keep_pages(0); }

  std::unique_ptr<sdk::Sequence> fork(std::uint32_t length) const override;
  void reserve(std::uint32_t count) override;
  void truncate(std::uint32_t length) override;
  /// The bytes are, for each head in page order, keys[head_size][count], values[count][head_size].
  void export_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const override;
  void import_tokens(std::uint32_t count, const void* bytes) override;

  std::uint32_t length() const { return length_; }
  std::uint16_t* page_at(std::size_t position) const {
    return pool_.data(pages_[position / kPageTokens]);
  }
  /// Throws unless `count` more tokens can be written without touching another sequence.
  void require_room(std::size_t count) const;
  void advance(std::uint32_t count) { length_ += count; }

 private:
  void require_length(std::size_t length) const;
  void keep_pages(std::size_t count);
  /// Calls copy(address in a page, offset in the export, bytes) for each run of a range of tokens.
  template <class Copy>
  void for_each_run(std::size_t first, std::size_t count, Copy copy) const;

  PagePool& pool_;
  std::vector<PagePool::Page> pages_;
  std::uint32_t length_ = 0;
};

}  // namespace reprise::cpu
