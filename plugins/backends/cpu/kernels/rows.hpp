// Kernels that work within one token's row. See lanes.hpp on how it is included.
#pragma once

#include <numbers>

#include "lanes.hpp"

namespace reprise::cpu {
namespace {

inline void to_halves(const float* values, std::size_t count, std::uint16_t* halves) {
  const Lanes largest = broadcast(65504);
  for (std::size_t i = 0; i < count; i += kWide) {
    const Lanes bounded = max(-largest, min(largest, load_f32(values + i)));
    for (int part = 0; part < kParts; ++part) {
      Isa::to_f16(bounded.parts[part], halves + i + part * Isa::kLanes);
    }
  }
}

inline float dot(const float* a, const float* b, std::size_t count) {
  const std::size_t body = count / kWide * kWide;
  Lanes sums{};
  for (std::size_t i = 0; i < body; i += kWide) sums = fma(load_f32(a + i), load_f32(b + i), sums);
  float sum = sum_of(sums);
  for (std::size_t i = body; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

inline void rms_norm(const float* x, const float* gain, std::size_t count, float epsilon,
                     float* out) {
  const float sum = dot(x, x, count);
  const float scale = 1 / __builtin_sqrtf(sum / static_cast<float>(count) + epsilon);
  for (std::size_t i = 0; i < count; ++i) out[i] = x[i] * scale * gain[i];
}

inline void rope(const float* __restrict x, const float* __restrict cos_sin, std::size_t pairs,
                 bool adjacent, float* __restrict out) {
  const float* sines = cos_sin + pairs;
  const auto rotate_pair = [&](std::size_t i, std::size_t a, std::size_t b) {
    out[a] = x[a] * cos_sin[i] - x[b] * sines[i];
    out[b] = x[b] * cos_sin[i] + x[a] * sines[i];
  };
  if (adjacent) {
    for (std::size_t i = 0; i < pairs; ++i) rotate_pair(i, 2 * i, 2 * i + 1);
  } else {
    for (std::size_t i = 0; i < pairs; ++i) rotate_pair(i, i, i + pairs);
  }
}

inline void add(const float* a, const float* b, std::size_t count, float* out) {
  for (std::size_t i = 0; i < count; i += kWide) store(load_f32(a + i) + load_f32(b + i), out + i);
}

inline void swiglu(const float* gate, const float* x, std::size_t count, float* out) {
  for (std::size_t i = 0; i < count; i += kWide)
    store(silu(load_f32(gate + i)) * load_f32(x + i), out + i);
}

inline void sigmoid_gate(const float* gate, const float* x, std::size_t count, float* out) {
  for (std::size_t i = 0; i < count; i += kWide) {
    store(load_f32(x + i) / (broadcast(1) + exp(-load_f32(gate + i))), out + i);
  }
}

inline void sigmoid(const float* x, std::size_t count, float* out) {
  for (std::size_t i = 0; i < count; i += kWide)
    store(broadcast(1) / (broadcast(1) + exp(-load_f32(x + i))), out + i);
}

/// tanh(u) is (1 - e) / (1 + e), where e is exp(-2 u).
inline void capped_tanh(const float* x, std::size_t count, float cap, float* out) {
  for (std::size_t i = 0; i < count; i += kWide) {
    const Lanes e = exp(min(broadcast(40), load_f32(x + i) * broadcast(-2 / cap)));
    store(broadcast(cap) * ((broadcast(1) + -e) / (broadcast(1) + e)), out + i);
  }
}

/// (1 + tanh(u)) / 2 is sigmoid(2 u).
inline void gelu(const float* x, std::size_t count, float* out) {
  constexpr float kSlope = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  for (std::size_t i = 0; i < count; i += kWide) {
    const Lanes value = load_f32(x + i);
    const Lanes gate = broadcast(kSlope) * (value + broadcast(0.044715F) * value * value * value);
    store(value / (broadcast(1) + exp(-gate)), out + i);
  }
}

/// max(x, 0) - |x| * erfc(|x| / sqrt(2)) / 2, with the complement of erf within 1.5e-7 by formula
/// 7.1.26 of Abramowitz and Stegun.
inline void gelu_by_erf(const float* x, std::size_t count, float* out) {
  for (std::size_t i = 0; i < count; i += kWide) {
    const Lanes value = load_f32(x + i);
    const Lanes size = max(-value, value);
    const Lanes t = broadcast(1) /
                    fma(size, broadcast(0.3275911F / std::numbers::sqrt2_v<float>), broadcast(1));
    Lanes series = fma(broadcast(1.061405429F), t, broadcast(-1.453152027F));
    series = fma(series, t, broadcast(1.421413741F));
    series = fma(series, t, broadcast(-0.284496736F));
    series = fma(series, t, broadcast(0.254829592F));
    const Lanes minus_half = size * broadcast(-0.5F);
    store(fma(minus_half, series * t * exp(minus_half * size), max(Lanes{}, value)), out + i);
  }
}

inline void clamp(const float* x, std::size_t count, float low, float high, float* out) {
  for (std::size_t i = 0; i < count; i += kWide)
    store(max(broadcast(low), min(broadcast(high), load_f32(x + i))), out + i);
}

inline void mul(const float* a, const float* b, std::size_t count, float* out) {
  for (std::size_t i = 0; i < count; ++i) out[i] = a[i] * b[i];
}

inline void scale_row(const float* x, std::size_t count, float factor, float offset, float* out) {
  for (std::size_t i = 0; i < count; ++i) out[i] = x[i] * factor + offset;
}

inline void add_scaled(const float* x, std::size_t count, float factor, float* out) {
  for (std::size_t i = 0; i < count; ++i) out[i] += factor * x[i];
}

/// Over runs as long as the largest power of two that divides `count`.
inline void hadamard(float* values, std::size_t count) {
  using Four = float __attribute__((vector_size(16)));
  const auto put = [&](std::size_t at, Four four) { std::memcpy(values + at, &four, sizeof four); };
  const std::size_t run = count & (~count + 1);
  const float scale = 1 / __builtin_sqrtf(static_cast<float>(run));
  for (std::size_t i = 0; i < count; i += 4) {
    Four x = load<Four>(values + i) * scale;
    x = __builtin_shufflevector(x, x, 1, 0, 3, 2) + x * Four{1, -1, 1, -1};
    put(i, __builtin_shufflevector(x, x, 2, 3, 0, 1) + x * Four{1, 1, -1, -1});
  }
  for (std::size_t gap = 4; gap < run; gap *= 2) {
    for (std::size_t start = 0; start < count; start += 2 * gap) {
      for (std::size_t i = start; i < start + gap; i += 4) {
        const auto a = load<Four>(values + i);
        const auto b = load<Four>(values + i + gap);
        put(i, a + b);
        put(i + gap, a - b);
      }
    }
  }
}

}  // namespace
}  // namespace reprise::cpu
