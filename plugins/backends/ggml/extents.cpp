#include "extents.hpp"

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

std::uint64_t down_to_grain(std::uint64_t tokens) { return tokens / kGrain * kGrain; }

}  // namespace

bool Extents::resize(Extent& extent, std::uint64_t tokens) {
  const std::uint64_t size = whole_grains(tokens);
  if (size == extent.size) return true;
  if (taken_ - extent.size + size > capacity_) return false;
  if (extent.size == 0) order_.push_back(&extent);
  if (size > extent.size && !grow_into_gap(extent, size)) spread_out(extent, size);
  taken_ = taken_ - extent.size + size;
  extent.size = size;
  if (size == 0) std::erase(order_, &extent);
  std::ranges::sort(order_, {}, &Extent::start);
  return true;
}

/// In place, or else in the middle of the widest gap, which leaves the one before it room too.
bool Extents::grow_into_gap(Extent& extent, std::uint64_t size) {
  Extent widest;
  std::uint64_t begin = 0;
  for (std::size_t i = 0; i <= order_.size(); ++i) {
    if (i < order_.size() && order_[i] == &extent) continue;
    const std::uint64_t end = i < order_.size() ? order_[i]->start : capacity_;
    if (extent.size > 0 && begin <= extent.start && extent.start + size <= end) return true;
    if (end - begin > widest.size) widest = {begin, end - begin};
    if (i < order_.size()) begin = end + order_[i]->size;
  }
  if (widest.size < size) return false;
  move(extent, widest.start == 0 ? 0 : widest.start + down_to_grain((widest.size - size) / 2));
  return true;
}

/// Half of the free rows go to the one that is growing; the others may be running too.
void Extents::spread_out(Extent& growing, std::uint64_t size) {
  const std::uint64_t spare = capacity_ - (taken_ - growing.size + size);
  const std::uint64_t each = down_to_grain(spare / 2 / order_.size());
  std::vector<std::uint64_t> starts;
  std::uint64_t next = 0;
  for (const Extent* extent : order_) {
    starts.push_back(next);
    next += extent == &growing ? size + spare - each * (order_.size() - 1) : extent->size + each;
  }
  // In these orders no extent lands on one that has yet to move.
  for (std::size_t i = 0; i < order_.size(); ++i) {
    if (starts[i] < order_[i]->start) move(*order_[i], starts[i]);
  }
  for (std::size_t i = order_.size(); i-- > 0;) move(*order_[i], starts[i]);
}

void Extents::move(Extent& extent, std::uint64_t start) {
  const bool down = start < extent.start;
  const std::uint64_t distance = down ? extent.start - start : start - extent.start;
  for (std::uint64_t done = 0; distance > 0 && done < extent.used; done += distance) {
    const std::uint64_t count = std::min(distance, extent.used - done);
    const std::uint64_t offset = down ? done : extent.used - done - count;
    copy_(extent.start + offset, start + offset, count);
  }
  extent.start = start;
}

}  // namespace reprise::ggml
