#include "core/engine/scheduler/logits.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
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

/// e^x for x <= 0, as 2^n e^r with |r| <= ln(2) / 2. The C library's exp, one call a token, would
/// cost more than all the rest of sampling.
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

void require_finite(std::span<const float> logits) {
  Ints finite = ~Ints{};
  for_each_lanes(logits, 0, [&](Floats lanes, std::size_t, std::size_t) {
    finite &= (lanes > -kInfinity) & (lanes < kInfinity);
  });
  if ((finite[0] & finite[1] & finite[2] & finite[3]) == 0) {
    throw NonFiniteLogits(
        "the model gave logits that are NaN or infinite; its weights may be damaged, so fetch or "
        "convert it again");
  }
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

void exponentiate(std::span<const float> logits, float peak, float scale,
                  std::span<float> weights) {
  for_each_lanes(logits, peak, [=](Floats lanes, std::size_t offset, std::size_t count) {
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

std::vector<Logprob> likeliest(std::span<const float> logits, std::size_t count) {
  count = std::min(count, logits.size());
  std::vector<Logprob> best;
  if (count == 0) return best;
  // Candidates pile up and are cut back now and then. After the first cuts few clear the bar.
  const auto cut = [&] {
    std::nth_element(best.begin(), best.begin() + count - 1, best.end(), kLikelier);
    best.resize(count);
    return best.back().value;
  };
  for (std::size_t id = 0; id < count; ++id) best.push_back({static_cast<Token>(id), logits[id]});
  float bar = cut();
  const auto clears = [&bar](float logit) { return logit > bar; };
  for (auto next = std::find_if(logits.begin() + count, logits.end(), clears); next != logits.end();
       next = std::find_if(next + 1, logits.end(), clears)) {
    best.push_back({static_cast<Token>(next - logits.begin()), *next});
    if (best.size() == 2 * count) bar = cut();
  }
  cut();
  return best;
}

ScoredToken score(std::span<const float> logits, Token chosen, std::size_t top, std::size_t known) {
  require_finite(logits);
  const float peak = maximum(logits);
  double total = 0;
  std::array<float, kBlock> weights{};
  for (std::size_t start = 0; start < logits.size(); start += kBlock) {
    const std::size_t count = std::min(kBlock, logits.size() - start);
    exponentiate(logits.subspan(start, count), peak, 1, weights);
    total += sum(std::span(weights).first(count));
  }
  const double normalizer = peak + std::log(total);

  ScoredToken scored{{chosen, static_cast<float>(logits[chosen] - normalizer)},
                     likeliest(logits.first(known), top)};
  std::ranges::sort(scored.top, kLikelier);
  for (Logprob& entry : scored.top) entry.value = static_cast<float>(entry.value - normalizer);
  return scored;
}

}  // namespace reprise
