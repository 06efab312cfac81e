// Which pieces of a pool hold one sequence's tokens.
#pragma once

#include <algorithm>
#include <cstring>
#include <limits>
#include <reprise/backend.hpp>
#include <utility>
#include <vector>

#include "arithmetic.hpp"
#include "kernels/kernels.hpp"
#include "pool.hpp"

namespace reprise::cpu {

/// A piece holds kPoolPageTokens tokens, and tables share it until one writes. A table may have
/// holes, which is where a window has passed. Ranges are of tokens, and cover every piece that they
/// touch. A call that throws sdk::PoolFull changes nothing.
class PageTable {
 public:
  /// The pool must outlive the table.
  explicit PageTable(Pool& pool) : pool_(pool) {}
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;
  ~PageTable() { shrink(0); }

  /// Returns the piece of a token that it holds.
  std::byte* at(std::size_t position) const {
    return pool_.data(pieces_[position / kPoolPageTokens]);
  }

  bool holds(std::size_t first, std::size_t end) const {
    return first == end ||
           (past(end) <= pieces_.size() && std::count(pieces_.data() + first / kPoolPageTokens,
                                                      pieces_.data() + past(end), kHole) == 0);
  }
  /// Returns whether `count` tokens, one at least, may be written after the first `length`.
  bool has_room(std::size_t length, std::size_t count) const {
    return holds(length, length + count) && !pool_.is_shared(pieces_[length / kPoolPageTokens]);
  }

  /// Makes this table, which is empty, share the first `length` tokens of `source`.
  void share(const PageTable& source, std::size_t length) {
    pieces_.assign(source.pieces_.data(),
                   source.pieces_.data() + std::min(past(length), source.pieces_.size()));
    for (const Pool::Piece piece : pieces_) {
      if (piece != kHole) pool_.share(piece);
    }
  }

  /// Makes room to write from `first` up to `end`. What it holds before `first` stays, and a hole
  /// there stays one.
  void reserve(std::size_t first, std::size_t end) {
    if (first == end) return;
    pieces_.resize(std::max(pieces_.size(), past(end)), kHole);
    std::vector<std::size_t> places;
    for (std::size_t at = first / kPoolPageTokens; at < past(end); ++at) {
      if (pieces_[at] == kHole ? at * kPoolPageTokens >= first : pool_.is_shared(pieces_[at]))
        places.push_back(at);
    }
    if (places.empty()) return;
    const auto taken = pool_.take(places.size());
    if (!taken) throw sdk::PoolFull();
    for (std::size_t i = 0; i < places.size(); ++i) {
      const Pool::Piece before = std::exchange(pieces_[places[i]], (*taken)[i]);
      if (before == kHole) continue;
      std::memcpy(pool_.data((*taken)[i]), pool_.data(before), pool_.piece_bytes());
      pool_.release(before);
    }
  }

  /// Leaves a hole.
  void drop(std::size_t first, std::size_t end) {
    for (std::size_t at = first / kPoolPageTokens; at < std::min(past(end), pieces_.size()); ++at) {
      if (pieces_[at] != kHole) pool_.release(std::exchange(pieces_[at], kHole));
    }
  }

  /// Gives back every piece that has none of the first `length` tokens.
  void shrink(std::size_t length) {
    drop(past(length) * kPoolPageTokens, pieces_.size() * kPoolPageTokens);
    pieces_.resize(std::min(pieces_.size(), past(length)));
  }

 private:
  static constexpr Pool::Piece kHole = std::numeric_limits<Pool::Piece>::max();

  /// Returns the index after the piece in which so many tokens end.
  static std::size_t past(std::size_t tokens) { return divide_up(tokens, kPoolPageTokens); }

  Pool& pool_;
  std::vector<Pool::Piece> pieces_;
};

}  // namespace reprise::cpu
