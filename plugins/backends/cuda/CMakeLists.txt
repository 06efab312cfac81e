reprise_add_plugin(cuda cuda.cpp)
target_link_libraries(cuda_plugin PRIVATE ggml_shared)
