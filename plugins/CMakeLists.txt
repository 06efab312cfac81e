add_compile_definitions(REPRISE_VERSION="${PROJECT_VERSION}")

reprise_add_plugin(llama families/llama/llama.cpp)
reprise_add_plugin(qwen3 families/qwen3/qwen3.cpp)
add_subdirectory(backends/cpu)

add_custom_target(plugins DEPENDS cpu_plugin llama_plugin qwen3_plugin)
