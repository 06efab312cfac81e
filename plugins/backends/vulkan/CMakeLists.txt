reprise_add_plugin(vulkan vulkan.cpp)
target_link_libraries(vulkan_plugin PRIVATE ggml_shared)
