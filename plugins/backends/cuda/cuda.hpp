// How cuda finds its GPUs, and the limits of ggml's kernels for them.
#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include "../ggml/kind.hpp"

namespace reprise::cuda {

inline std::optional<std::string> absence() {
  // The driver's nodes may not exist before its first use. /dev/dxg is WSL's.
  for (const char* sign : {"/dev/nvidiactl", "/proc/driver/nvidia", "/dev/nvmap", "/dev/dxg"}) {
    if (access(sign, F_OK) == 0) return {};
  }
  return "there is no NVIDIA driver (no /dev/nvidiactl); install it, or give the container the GPU";
}

/// Asks the driver, which ggml has started, since ggml 0.12 calls every card discrete: a Jetson's
/// and a DGX Spark's too.
inline bool is_integrated(std::size_t index, const char* driver_file) {
  constexpr int kIntegratedAttribute = 18;
  void* const driver = dlopen(driver_file, RTLD_LAZY | RTLD_LOCAL);
  if (driver == nullptr) return false;
  const auto find = reinterpret_cast<int (*)(int*, int)>(dlsym(driver, "cuDeviceGet"));
  const auto ask = reinterpret_cast<int (*)(int*, int, int)>(dlsym(driver, "cuDeviceGetAttribute"));
  int device = 0;
  int answer = 0;
  const bool answered = find != nullptr && ask != nullptr &&
                        find(&device, static_cast<int>(index)) == 0 &&
                        ask(&answer, kIntegratedAttribute, device) == 0;
  dlclose(driver);
  return answered && answer != 0;
}

inline bool is_unified(std::size_t index) { return is_integrated(index, "libcuda.so.1"); }

inline const ggml::Kind kKind{.name = "cuda",
                              .summary = "NVIDIA GPUs, through ggml",
                              .absence = absence,
                              .package = "a ggml with CUDA",
                              .priority = 30,
                              .driver_bytes = 512 << 20,
                              .is_unified = is_unified,
                              .limits = {.delta_head_size = 128, .convolution_taps = 9},
                              .pci_vendor = 0x10de};

}  // namespace reprise::cuda
