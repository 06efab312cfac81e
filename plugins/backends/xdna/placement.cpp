#include "placement.hpp"

#include <algorithm>
#include <map>

namespace reprise::xdna {
namespace {

/// A guess at the multiply-adds that an NPU could do in the time that a launch costs.
constexpr double kLaunchCost = 1e9;

bool is_product(const sdk::Offer& offer) {
  return offer.node.op == "matmul" && offer.node.attributes.empty();
}

double cost_of(std::span<const sdk::Offer> offers, const Shape& shape) {
  std::size_t launches = 0;
  for (const sdk::Offer& offer : offers) {
    if (!is_product(offer)) continue;
    launches += (offer.most_rows + shape.tokens - 1) / shape.tokens *
                Tiling(offer.node.weights[0], shape).tiles();
  }
  return static_cast<double>(launches) *
         (kLaunchCost + static_cast<double>(shape.tokens * shape.b_bytes()));
}

std::uint32_t least_rows(const sdk::Offer& offer, const Shape& shape, const Settings& settings) {
  if (!is_product(offer)) return 0;
  if (settings.force) return 1;
  const Tiling tiling(offer.node.weights[0], shape);
  const std::uint64_t row_work = tiling.inputs * tiling.outputs;
  const std::uint64_t rows = (settings.launch_work * tiling.tiles() + row_work - 1) / row_work;
  return rows <= std::min<std::uint64_t>(offer.most_rows, shape.tokens) ? rows : 0;
}

std::string mebibytes(std::uint64_t bytes) {
  return std::to_string((bytes + (1 << 20) - 1) >> 20) + " MiB";
}

std::string cache_rule(const Settings& settings) {
  if (settings.cache != "auto") return "plugin.xdna.cache is " + settings.cache;
  if (settings.cache_floor == 0) return "auto, with no floor";
  return "auto, for layers of " + std::to_string(settings.cache_floor) + " bytes or more as floats";
}

}  // namespace

Placement place(std::span<const sdk::Offer> offers, const Settings& settings) {
  const auto cost = [&](const KernelFile& file) { return cost_of(offers, file.shape); };
  Placement placement{std::ranges::min(find_kernels(settings.kernels), {}, cost)};
  const Shape& shape = placement.kernel.shape;

  std::map<std::int32_t, std::uint64_t> layer_bytes;
  std::size_t widest = 0;
  for (const sdk::Offer& offer : offers) {
    placement.share.least_rows.push_back(least_rows(offer, shape, settings));
    if (placement.share.least_rows.back() == 0) continue;
    const sdk::Tensor& matrix = offer.node.weights[0];
    layer_bytes[offer.node.layer] += matrix.rows() * matrix.columns() * sizeof(float);
    widest = std::max<std::size_t>(widest, matrix.columns());
  }

  std::size_t taken = 0;
  std::uint64_t cache_bytes = 0;
  for (std::size_t i = 0; i < offers.size(); ++i) {
    const bool is_taken = placement.share.least_rows[i] > 0;
    taken += is_taken ? 1 : 0;
    placement.cached.push_back(is_taken && settings.cache != "off" &&
                               layer_bytes[offers[i].node.layer] >= settings.cache_floor);
    if (!placement.cached.back()) continue;
    cache_bytes += Tiling(offers[i].node.weights[0], shape).tiles() *
                   (shape.b_bytes() + shape.outputs * sizeof(float));
  }
  // Beside A and C, one strip of a matrix is being packed at a time.
  const std::uint64_t strip_bytes = (widest / shape.inputs + 1) * shape.b_bytes();
  placement.share.bytes = cache_bytes + shape.a_bytes() + shape.c_bytes() + strip_bytes;
  placement.summary =
      "takes " + std::to_string(taken) + " of " +
      std::to_string(std::ranges::count_if(offers, is_product)) + " products on the kernel " +
      shape.name() + (settings.force ? ", in every step" : ", in steps that pay for a launch") +
      "; the dense-tail cache keeps " + std::to_string(std::ranges::count(placement.cached, true)) +
      " of them on the NPU, in " + mebibytes(cache_bytes) + " (" + cache_rule(settings) + ")";
  return placement;
}

}  // namespace reprise::xdna
