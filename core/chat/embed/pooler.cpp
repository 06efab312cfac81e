#include "core/chat/embed/pooler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/lib/base/error.hpp"

namespace reprise {
namespace {

constexpr std::size_t kMostPoolings = 16;

/// The share of row `index` among `count`, in any pooling but the maximum.
double share_of_row(int mode, std::size_t index, std::size_t count) {
  const auto rows = static_cast<double>(count);
  if (mode == REPRISE_POOL_FIRST) return index == 0 ? 1 : 0;
  if (mode == REPRISE_POOL_LAST) return index + 1 == count ? 1 : 0;
  if (mode == REPRISE_POOL_ROOT_MEAN) return 1 / std::sqrt(rows);
  if (mode == REPRISE_POOL_WEIGHTED_MEAN)
    return static_cast<double>(index + 1) / (rows * (rows + 1) / 2);
  return 1 / rows;
}

void pool_columns(int mode, std::span<const float> rows, std::span<double> pooled) {
  const std::size_t count = rows.size() / pooled.size();
  if (mode == REPRISE_POOL_MAX) std::copy_n(rows.begin(), pooled.size(), pooled.begin());
  for (std::size_t index = 0; index < count; ++index) {
    const float* row = &rows[index * pooled.size()];
    double* value = pooled.data();
    const double* const end = value + pooled.size();
    if (mode == REPRISE_POOL_MAX) {
      for (; value != end; ++value, ++row) *value = std::max<double>(*row, *value);
    } else if (const double share = share_of_row(mode, index, count); share != 0) {
      for (; value != end; ++value, ++row) *value += share * *row;
    }
  }
}

}  // namespace

Pooler::Pooler(const sdk::Graph& graph, const std::string& family)
    : width_(graph.nodes.back().width) {
  const auto list = [&attributes = graph.attributes](const char* name) {
    return attributes.contains(name) ? attributes.at(name) : std::vector<double>();
  };
  const std::vector<double> modes = list(REPRISE_GRAPH_POOLING);
  const auto is_known = [](double mode) {
    return mode >= 1 && mode <= int{REPRISE_POOL_WEIGHTED_MEAN} && mode == std::floor(mode);
  };
  if (modes.empty() || modes.size() > kMostPoolings || !std::ranges::all_of(modes, is_known)) {
    throw Error(
        fmt::format("family {} did not give 1 to {} poolings that this release knows; update "
                    "Reprise, or report it to the family's maker",
                    family, kMostPoolings));
  }
  for (const double mode : modes) modes_.push_back(static_cast<int>(mode));
  normalizes_ = list(REPRISE_GRAPH_NORMALIZE) == std::vector{1.0};
}

void Pooler::pool(std::span<const float> rows, std::span<float> embedding) const {
  std::vector<double> pooled(dimensions());
  for (std::size_t i = 0; i < modes_.size(); ++i) {
    pool_columns(modes_[i], rows, std::span(pooled).subspan(i * width_, width_));
  }
  double squares = 0;
  for (const double value : pooled) squares += value * value;
  const double length = normalizes_ && squares > 0 ? std::sqrt(squares) : 1;
  std::ranges::transform(pooled, embedding.begin(),
                         [length](double value) { return static_cast<float>(value / length); });
}

}  // namespace reprise
