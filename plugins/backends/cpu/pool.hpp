#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <numeric>
#include <optional>
#include <vector>

#include "region.hpp"

namespace reprise::cpu {

/// Equal pieces of memory, each with a count of its owners. Any thread may call `withhold`; the
/// rest is for the model's thread.
class Pool {
 public:
  using Piece = std::uint32_t;

  Pool(std::size_t piece_bytes, std::size_t pieces)
      : piece_bytes_(piece_bytes), memory_(pieces * piece_bytes), owners_(pieces), free_(pieces) {
    std::iota(free_.rbegin(), free_.rend(), 0);
  }

  std::size_t piece_bytes() const { return piece_bytes_; }
  std::byte* data(Piece piece) const { return memory_.data() + piece * piece_bytes_; }
  bool is_shared(Piece piece) const { return owners_[piece] > 1; }

  /// All of `count` pieces, or nothing. Their contents are arbitrary.
  std::optional<std::vector<Piece>> take(std::size_t count) {
    const std::lock_guard lock(mutex_);
    if (count > free_.size() - withheld_) return {};
    std::vector<Piece> pieces(free_.rbegin(), free_.rbegin() + count);
    free_.resize(free_.size() - count);
    for (const Piece piece : pieces) owners_[piece] = 1;
    return pieces;
  }
  void share(Piece piece) { ++owners_[piece]; }
  void release(Piece piece) {
    if (--owners_[piece] > 0) return;
    const std::lock_guard lock(mutex_);
    free_.push_back(piece);
  }

  /// From now on `count` free pieces are not taken, and the system has their memory. False, and
  /// nothing changes, if fewer are free.
  bool withhold(std::size_t count) {
    const std::lock_guard lock(mutex_);
    if (count > free_.size()) return false;
    if ((count == 0) != (withheld_ == 0)) {
      memory_.use(count == 0 ? Region::Pages::huge : Region::Pages::small);
    }
    if (count > withheld_) give_back({free_.begin() + withheld_, free_.begin() + count});
    withheld_ = count;
    return true;
  }

 private:
  void give_back(std::vector<Piece> pieces) {
    std::ranges::sort(pieces);
    for (std::size_t first = 0, end = 1; first < pieces.size(); first = end++) {
      while (end < pieces.size() && pieces[end] == pieces[end - 1] + 1) ++end;
      memory_.give_back(pieces[first] * piece_bytes_, (end - first) * piece_bytes_);
    }
  }

  std::size_t piece_bytes_;
  Region memory_;
  std::vector<std::uint32_t> owners_;

  std::mutex mutex_;          ///< Guards what follows.
  std::vector<Piece> free_;   ///< The last freed is taken first, so untouched memory stays so.
  std::size_t withheld_ = 0;  ///< So many at the start of free_.
};

}  // namespace reprise::cpu
