// The types of VK_EXT_layer_settings that ggml names, for Vulkan headers before 1.3.272, such as
// Debian 12's. They concern only the validation layer; a loader passes over what it does not know.
#pragma once

#include <vulkan/vulkan_core.h>

#ifndef VK_EXT_layer_settings
#include <vector>

namespace vk {

enum class LayerSettingTypeEXT { eBool32 };

struct LayerSettingEXT {
  const char* layer;
  const char* name;
  LayerSettingTypeEXT type;
  uint32_t count;
  const void* values;
};

struct LayerSettingsCreateInfoEXT {
  explicit LayerSettingsCreateInfoEXT(const std::vector<LayerSettingEXT>& all)
      : count(all.size()), settings(all.data()) {}

  uint32_t structure_type = 1000496000;
  const void* next = nullptr;
  uint32_t count;
  const LayerSettingEXT* settings;
};

}  // namespace vk
#endif
