#pragma once

#include <reprise/tensor.h>

#include <cstddef>
#include <span>

namespace reprise {

/// Writes whole blocks of 32 finite values as Q8_0 or Q4_0.
void quantize(std::span<const float> values, reprise_type type, std::byte* blocks);

}  // namespace reprise
