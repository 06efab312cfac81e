// A graph's results, computed the slow and obvious way in doubles.
#pragma once

#include <cstdint>
#include <functional>
#include <reprise/graph.hpp>
#include <span>
#include <vector>

namespace reprise::check {

/// A whole sequence; see reprise_feed.
struct ReferenceFeed {
  std::span<const std::int32_t> tokens;
  const float* inputs = nullptr;
  std::int32_t position_offset = 0;
  const std::int32_t* positions = nullptr;
  const std::uint32_t* lookahead = nullptr;
};

/// Gives all the values of a tensor that is quantized.
using Dequantizer = std::function<std::vector<float>(const sdk::Tensor&)>;

/// The rows of the graph's last node.
std::vector<float> reference_rows(const sdk::Graph& graph, const ReferenceFeed& feed,
                                  const Dequantizer& dequantize);

}  // namespace reprise::check
