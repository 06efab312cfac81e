add_compile_definitions(REPRISE_VERSION="${PROJECT_VERSION}")

reprise_add_plugin(llama families/llama/llama.cpp)
reprise_add_plugin(qwen3 families/qwen3/qwen3.cpp)
reprise_add_plugin(qwen35 families/qwen35/qwen35.cpp)
add_subdirectory(backends/cpu)

foreach(name q8 q4)
  reprise_add_plugin(${name} kv/${name}/${name}.cpp)
  target_compile_options(${name}_plugin PRIVATE -O3)
endforeach()

reprise_add_plugin(ram tiers/ram/ram.cpp)
reprise_add_plugin(disk tiers/disk/disk.cpp tiers/disk/folder.cpp)
reprise_add_plugin(lru policies/lru/lru.cpp)
reprise_add_plugin(cost policies/cost/cost.cpp)

add_custom_target(plugins DEPENDS ram_plugin disk_plugin lru_plugin cost_plugin
  cpu_plugin llama_plugin qwen3_plugin qwen35_plugin q8_plugin q4_plugin)
