// Passes over long runs of floats, several lanes at a time.
#pragma once

#include <span>

namespace reprise {

/// Returns whether no value is NaN or infinite.
bool are_finite(std::span<const float> values);

/// These two return the greatest of the values and their sum. No value may be NaN.
float maximum(std::span<const float> values);
double sum(std::span<const float> values);

/// Sets weights[i] = exp((values[i] - peak) * scale), for values up to `peak` and a positive
/// `scale`. It is exactly 1 at the peak, and 0 where a float would be subnormal.
void exponentiate(std::span<const float> values, float peak, float scale, std::span<float> weights);

/// Sets the weights that are less than `least` to 0.
void zero_below(std::span<float> weights, float least);

}  // namespace reprise
