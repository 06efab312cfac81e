#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

#include "region.hpp"

namespace reprise::cpu {

/// Equal pieces of memory, each with a count of its owners.
class Pool {
 public:
  using Piece = std::uint32_t;

  Pool(std::size_t piece_bytes, std::size_t pieces)
      : piece_bytes_(piece_bytes), memory_(pieces * piece_bytes), owners_(pieces), free_(pieces) {
    std::iota(free_.rbegin(), free_.rend(), 0);
  }

  std::byte* data(Piece piece) const { return memory_.data() + piece * piece_bytes_; }
  std::size_t free_pieces() const { return free_.size(); }
  bool is_shared(Piece piece) const { return owners_[piece] > 1; }

  /// There must be a free piece. Its contents are arbitrary.
  Piece take() {
    const Piece piece = free_.back();
    free_.pop_back();
    owners_[piece] = 1;
    return piece;
  }
  void share(Piece piece) { ++owners_[piece]; }
  void release(Piece piece) {
    if (--owners_[piece] == 0) free_.push_back(piece);
  }

 private:
  std::size_t piece_bytes_;
  Region memory_;
  std::vector<std::uint32_t> owners_;
  std::vector<Piece> free_;  ///< The last freed is taken first, so untouched memory stays so.
};

}  // namespace reprise::cpu
