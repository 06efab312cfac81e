// How cuda finds its GPUs, and the limits of ggml's kernels for them.
#pragma once

#include <unistd.h>

#include <cstdlib>

#include "../ggml/kind.hpp"

namespace reprise::cuda {

/// From Hopper on, ggml starts a kernel before the last one has ended (programmatic dependent
/// launch), and nvcc may move its loads ahead of its wait. Attention then reads its queries before
/// they are written, in layers that share keys. Which kernels do so depends on the compiler, so it
/// is off for all, unless the user has set it. This runs when the plugin is loaded, since the
/// environment cannot change safely once there are threads.
inline const bool kHasSetLaunchOrder = setenv("GGML_CUDA_PDL", "0", 0) == 0;

inline std::optional<std::string> absence() {
  // The driver's nodes may not exist before its first use. /dev/dxg is WSL's.
  for (const char* sign : {"/dev/nvidiactl", "/proc/driver/nvidia", "/dev/nvmap", "/dev/dxg"}) {
    if (access(sign, F_OK) == 0) return {};
  }
  return "there is no NVIDIA driver (no /dev/nvidiactl); install it, or give the container the GPU";
}

inline const ggml::Kind kKind{.name = "cuda",
                              .summary = "NVIDIA GPUs, through ggml",
                              .absence = absence,
                              .package = "a ggml with CUDA",
                              .priority = 30,
                              .driver_bytes = 512 << 20,
                              .limits = {.delta_head_size = 128, .convolution_taps = 9},
                              .pci_vendor = 0x10de};

}  // namespace reprise::cuda
