reprise_add_plugin(metal metal.cpp)
target_link_libraries(metal_plugin PRIVATE ggml_shared)
