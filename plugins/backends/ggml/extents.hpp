// Divides the pool among sequences. ggml's attention takes no block table, so each has one run of
// rows; where the free rows are in the wrong places, runs move.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace reprise::ggml {

struct Extent {
  std::uint64_t start = 0;
  std::uint64_t size = 0;  ///< Whole grains.
  std::uint64_t used = 0;  ///< The rows that a move must keep; its owner sets this.
};

class Extents {
 public:
  /// Is given ranges that do not overlap.
  using Copy = std::function<void(std::uint64_t from, std::uint64_t to, std::uint64_t count)>;

  Extents(std::uint64_t capacity, Copy copy) : capacity_(capacity), copy_(std::move(copy)) {}

  /// Gives it room for just `tokens`; any extent may move. False, with nothing changed, only if
  /// all the sizes together would be over the capacity. An extent with a size must stay alive.
  [[nodiscard]] bool resize(Extent& extent, std::uint64_t tokens);

 private:
  bool grow_into_gap(Extent& extent, std::uint64_t size);
  void spread_out(Extent& growing, std::uint64_t size);
  void move(Extent& extent, std::uint64_t start);

  std::uint64_t capacity_;
  Copy copy_;
  std::uint64_t taken_ = 0;
  std::vector<Extent*> order_;  ///< Those with a size, by start.
};

}  // namespace reprise::ggml
