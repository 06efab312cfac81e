add_compile_definitions(REPRISE_VERSION="${PROJECT_VERSION}")

reprise_add_plugin(llama families/llama/llama.cpp)
reprise_add_plugin(qwen3 families/qwen3/qwen3.cpp)
reprise_add_plugin(qwen35 families/qwen35/qwen35.cpp)
add_subdirectory(backends/cpu)

foreach(name q8 q4)
  reprise_add_plugin(${name} kv/${name}/${name}.cpp)
  target_compile_options(${name}_plugin PRIVATE -O3)
endforeach()

add_custom_target(plugins DEPENDS cpu_plugin llama_plugin qwen3_plugin qwen35_plugin q8_plugin q4_plugin)
