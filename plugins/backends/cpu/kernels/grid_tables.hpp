// The points of the grids, as the nibbles that a book takes.
#pragma once

#include <cstdint>

#include "code_books.hpp"
#include "layout.hpp"

namespace reprise::cpu {

/// A point as a row's four bytes of a 4-bit plane: a quad, or an octet's first, is in the low
/// nibbles. IQ1's points come twice, the second time plus 4, for weights that are shifted down.
constexpr std::int32_t grid_point(Book book, int index) {
  const auto to_bytes = [](int levels, int bits) {
    const int mask = (1 << bits) - 1;
    return (levels & mask) | (levels >> bits & mask) << 8 | (levels >> 2 * bits & mask) << 16 |
           (levels >> 3 * bits & mask) << 24;
  };
  if (book == Book::iq3_xxs) return to_bytes(sdk::kIq3XxsGrid[index], 3);
  if (book == Book::iq3_s) return to_bytes(sdk::kIq3SGrid[index], 3);
  const int levels = book == Book::iq2_xxs  ? sdk::kIq2XxsGrid[index]
                     : book == Book::iq2_xs ? sdk::kIq2XsGrid[index]
                                            : sdk::kIq1Grid[index % 2048];
  return to_bytes(levels, 2) | to_bytes(levels >> 8, 2) << 4 | (index >= 2048 ? 0x44444444 : 0);
}

/// A point leaves half of an entry free: for a quad the high nibbles, and for an octet of IQ2 the
/// high half of each nibble. This is the log of the shift that gets there.
constexpr int fold_log(const Layout& layout) { return layout.has_octets() ? 1 : 2; }

/// A grid as kernels read it. With half as many entries as points it is folded: an entry also has
/// the point that is `Entries` further on.
template <reprise_type Type, int Entries>
struct alignas(64) GridTable {
  std::int32_t entries[Entries] = {};

  constexpr GridTable() {
    constexpr Layout kLayout = layout_of(Type);
    for (int i = 0; i < kLayout.grid_points(); ++i)
      entries[i % Entries] |= grid_point(kLayout.book, i) << (i / Entries << fold_log(kLayout));
  }
};

template <reprise_type Type, int Entries>
inline constexpr GridTable<Type, Entries> kGridTable;

}  // namespace reprise::cpu
