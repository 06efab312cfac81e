// Kernels that work within one token's row. See lanes.hpp on how it is included.
#pragma once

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

inline void rms_norm(const float* x, const float* gain, std::size_t count, float epsilon,
                     float* out) {
  const std::size_t body = count / kWide * kWide;
  Lanes squares{};
  for (std::size_t i = 0; i < body; i += kWide) {
    squares = fma(load_f32(x + i), load_f32(x + i), squares);
  }
  float sum = sum_of(squares);
  for (std::size_t i = body; i < count; ++i) sum += x[i] * x[i];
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
