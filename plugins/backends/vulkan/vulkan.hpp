// How vulkan finds its GPUs, and the limits of ggml's kernels for them.
#pragma once

#include <cstdlib>
#include <filesystem>

#include "../ggml/kind.hpp"

namespace reprise::vulkan {

namespace fs = std::filesystem;

inline std::optional<std::string> absence() {
  // With this, ggml also takes devices that have no node, such as a software GPU.
  if (const char* visible = std::getenv("GGML_VK_VISIBLE_DEVICES")) {
    if (*visible != '\0') return {};
    return "GGML_VK_VISIBLE_DEVICES is empty, which hides all GPUs; unset it";
  }
  std::error_code ignored;
  if (fs::exists("/dev/nvidiactl", ignored) || fs::exists("/dev/dxg", ignored)) return {};
  for (const auto& node : fs::directory_iterator("/dev/dri", ignored)) {
    if (node.path().filename().string().starts_with("renderD")) return {};
  }
  return "there is no GPU (no /dev/dri/renderD*); install its driver, or give the container the "
         "GPU";
}

inline const ggml::Kind kKind{.name = "vulkan",
                              .summary = "AMD, Intel and other GPUs, through ggml",
                              .absence = absence,
                              .package = "a ggml with Vulkan",
                              .priority = 20,
                              .driver_bytes = 256 << 20};

}  // namespace reprise::vulkan
