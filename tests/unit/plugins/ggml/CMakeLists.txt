set(shared ${PROJECT_SOURCE_DIR}/plugins/backends/ggml)
reprise_add_test(ggml logic_test.cpp ${shared}/kind.cpp ${shared}/page_pool.cpp
  ${shared}/step_plan.cpp USES Reprise::sdk)

if(NOT TARGET ggml_library)
  return()
endif()

# It needs a device, so tests/gpu starts it and ctest does not.
add_executable(gpu_test bus_test.cpp depth_test.cpp failures_test.cpp host_nodes_test.cpp
  host_weights_test.cpp models_test.cpp ops_test.cpp traffic_test.cpp)
target_link_libraries(gpu_test PRIVATE test_support ggml_shared cpu_native reprise_reference)
target_compile_options(gpu_test PRIVATE -O0)

add_executable(host_experts ${PROJECT_SOURCE_DIR}/tests/bench/host_experts.cpp)
target_link_libraries(host_experts PRIVATE ggml_library cpu_native)
target_compile_options(host_experts PRIVATE -O0)

set(modules ${PROJECT_BINARY_DIR}/tests/ggml)
set(names stand_in software_gpu)
if(LINUX)
  list(APPEND names guarded_heap)
endif()
foreach(name ${names})
  add_library(${name} MODULE ${name}.c)
  set_target_properties(${name} PROPERTIES SUFFIX ".so" LIBRARY_OUTPUT_DIRECTORY ${modules})
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
endforeach()
file(GENERATE OUTPUT ${modules}/software_gpu.json CONTENT [[
{"file_format_version": "1.0.0", "ICD": {"library_path": "./libsoftware_gpu.so", "api_version": "1.3.0"}}
]])
