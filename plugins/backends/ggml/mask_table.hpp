// Every way in which a token can see one page, as a row of a mask. A step's mask is made on the
// device, by looking up such a row for each page and token.
#pragma once

#include <cmath>
#include <reprise/half.hpp>

#include "node_shapes.hpp"

namespace reprise::ggml {

/// Row `kMaskCounts * begin + count` shows `count` tokens from `begin` on.
inline constexpr std::int64_t kMaskCounts = kPage + 1;

/// Whether what a node's tokens see can begin inside a page. Others need only the rows for 0.
inline bool begins_inside_pages(const sdk::Node& node) {
  return node.op == "mutual_attention" || node.attributes.contains("window");
}

/// The first `rows` of them, as 16-bit floats.
inline std::vector<std::uint16_t> mask_table(std::int64_t rows) {
  std::vector<std::uint16_t> table(rows * kPage, sdk::to_f16(-INFINITY));
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t begin = row / kMaskCounts;
    std::fill_n(table.begin() + row * kPage + begin, std::min(row % kMaskCounts, kPage - begin), 0);
  }
  return table;
}

}  // namespace reprise::ggml
