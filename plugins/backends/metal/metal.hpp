// How metal finds its GPUs, and the limits of ggml's kernels for them.
#pragma once

#include "../ggml/kind.hpp"

namespace reprise::metal {

#if defined(__APPLE__) && defined(__aarch64__)
inline constexpr bool kAppleSilicon = true;
#else
inline constexpr bool kAppleSilicon = false;
#endif

inline std::optional<std::string> absence() {
  if (kAppleSilicon) return {};
  return "it needs a Mac with Apple silicon";
}

inline const ggml::Kind kKind{
    .name = "metal",
    .summary = "Apple GPUs, through ggml",
    .absence = absence,
    .package = "a ggml with Metal",
    .priority = 30,
    .driver_bytes = 128 << 20,
    .always_unified = true,
    .limits = {.delta_head_size = 128, .chosen_experts = {1, 2, 4, 5, 6, 8, 10, 16, 22}}};

}  // namespace reprise::metal
