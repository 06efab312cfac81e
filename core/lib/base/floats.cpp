#include "core/lib/base/floats.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>

namespace reprise {
namespace {

// Sixteen bytes is the width that every x86-64 and ARM64 processor has.
using Floats = float __attribute__((vector_size(16)));
using Ints = std::int32_t __attribute__((vector_size(16)));
using Bits = std::uint32_t __attribute__((vector_size(16)));
constexpr std::size_t kLanes = 4;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Floats add up well over this many terms; doubles carry the total on.
constexpr std::size_t kBlock = 256;

Floats splat(float value) { return Floats{value, value, value, value}; }

/// Calls visit(lanes, offset, count) over `values`. Lanes past the end hold `padding`.
template <class Visit>
void for_each_lanes(std::span<const float> values, float padding, Visit visit) {
  std::size_t offset = 0;
  for (; offset + kLanes <= values.size(); offset += kLanes) {
    Floats lanes;
    std::memcpy(&lanes, &values[offset], sizeof(lanes));
    visit(lanes, offset, kLanes);
  }
  if (offset == values.size()) return;
  Floats lanes = splat(padding);
  std::memcpy(&lanes, &values[offset], (values.size() - offset) * sizeof(float));
  visit(lanes, offset, values.size() - offset);
}

/// e^x for x <= 0, as 2^n e^r with |r| <= ln(2) / 2. The C library's exp, one call a value, would
/// cost more than all the other passes.
inline Floats exp_lanes(Floats x) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves a rounded integer in the low bits.
  const Floats shifted = x * 1.44269504F + kRounder;
  const Floats n = shifted - kRounder;
  const Floats r = x - n * 0.693359375F + n * 2.12194440e-4F;  // ln(2), in two parts
  const Floats r2 = r * r;
  const Floats high = (r * (1.F / 120) + 1.F / 24) + r2 * (1.F / 720);
  const Floats series = (r + 1.F) + r2 * ((r * (1.F / 6) + 0.5F) + r2 * high);
  const auto power = std::bit_cast<Floats>((std::bit_cast<Bits>(shifted) + 127) << 23);
  return x > -87.F ? series * power : splat(0);
}

}  // namespace

bool are_finite(std::span<const float> values) {
  Ints finite = ~Ints{};
  for_each_lanes(values, 0, [&](Floats lanes, std::size_t, std::size_t) {
    finite &= (lanes > -kInfinity) & (lanes < kInfinity);
  });
  return (finite[0] & finite[1] & finite[2] & finite[3]) != 0;
}

float maximum(std::span<const float> values) {
  Floats peak = splat(-kInfinity);
  for_each_lanes(values, -kInfinity, [&](Floats lanes, std::size_t, std::size_t) {
    peak = lanes > peak ? lanes : peak;
  });
  return std::max({peak[0], peak[1], peak[2], peak[3]});
}

double sum(std::span<const float> values) {
  double total = 0;
  for (std::size_t start = 0; start < values.size(); start += kBlock) {
    Floats part{};
    for_each_lanes(values.subspan(start, std::min(kBlock, values.size() - start)), 0,
                   [&](Floats lanes, std::size_t, std::size_t) { part += lanes; });
    total += (part[0] + part[1]) + (part[2] + part[3]);
  }
  return total;
}

void exponentiate(std::span<const float> values, float peak, float scale,
                  std::span<float> weights) {
  for_each_lanes(values, peak, [=](Floats lanes, std::size_t offset, std::size_t count) {
    const Floats result = exp_lanes((lanes - peak) * scale);
    std::memcpy(&weights[offset], &result, count * sizeof(float));
  });
}

void zero_below(std::span<float> weights, float least) {
  for_each_lanes(weights, 0, [=](Floats lanes, std::size_t offset, std::size_t count) {
    const Floats result = lanes < least ? splat(0) : lanes;
    std::memcpy(&weights[offset], &result, count * sizeof(float));
  });
}

}  // namespace reprise
