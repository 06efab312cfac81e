// Divides a pool among sequences, by pages, and has it grow when they need more.
//
// ggml's attention takes no block table. It reads one range of rows under a mask, which allows the
// pages of a sequence to lie in any order. So all that a step needs is that its pages lie close
// together, and they are kept at the start of the pool, where the range is the same from step to
// step.
#pragma once

#include <functional>
#include <reprise/error.hpp>
#include <span>

#include "shape.hpp"

namespace reprise::ggml {

struct Page {
  std::size_t place = 0;       ///< Its number in the pool.
  bool has_rows = false;       ///< Whether a move must keep them; its owner sets this.
  bool is_lost = false;        ///< The device failed while it moved them.
  std::uint64_t last_use = 0;  ///< The step that last read it, counted from 1.
};

using Pages = std::vector<Page*>;

struct Move {
  std::size_t from;
  std::size_t to;
};

/// The device failed in the middle of a move.
struct TornMove : sdk::Failure {
  using Failure::Failure;
};

/// The rows that a zone with so many pages has: whole grains, in eight sizes to an octave.
std::uint64_t rows_to_cover(std::size_t pages);

class PagePool {
 public:
  /// The most that `Memory::move` is given at once.
  static constexpr std::size_t kMostMoves = 64;

  struct Memory {
    /// Gives the pool that many places, and a spare one after them; or answers false.
    std::function<bool(std::size_t places)> grow;
    /// Reads all the pages, and then writes them. Only TornMove leaves any changed.
    std::function<void(std::span<const Move>)> move;
  };

  /// It starts with no places, and may grow to `most`.
  PagePool(std::size_t most, Memory memory) : most_(most), memory_(std::move(memory)) {}

  /// Also the number of the spare place, which holds nothing of value.
  std::size_t places() const { return owners_.size(); }

  /// Makes sure of `count` free places, or throws PoolFull.
  void make_room(std::size_t count);
  /// Gives a page the first free place, of which there must be one. It must stay where it is in
  /// memory until `release`.
  void take(Page& page);
  void release(const Page& page);
  /// Copies pages to others that nothing reads yet.
  void copy(std::span<const Move> moves) const;

  /// Brings the pages of each launch of a step together, and returns its zone. No launch is empty,
  /// and no page is in two. Any page may move, and it needs no free place.
  ///
  /// A single launch leaves the pages of the last few steps among its own, if all of those are at
  /// most `loosest`: sequences that take turns would else change places at every step.
  std::vector<Zone> gather(std::span<const Pages> launches, std::size_t loosest);
  /// The zone with a multiple of `rows`, or as many as the pool has.
  Zone widened(Zone zone, std::uint64_t rows) const;

 private:
  Pages recent_pages() const;
  void pack(const Pages& pages, std::size_t first);
  void exchange(std::span<const Move> pairs);
  Zone zone(std::size_t first, std::size_t count) const;

  std::size_t most_;
  Memory memory_;
  Pages owners_;  ///< By place; null where it is free.
  std::size_t taken_ = 0;
  std::size_t first_free_ = 0;  ///< No place before it is free.
  std::uint64_t now_ = 0;
};

}  // namespace reprise::ggml
