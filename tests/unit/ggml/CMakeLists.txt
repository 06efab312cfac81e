set(shared ${PROJECT_SOURCE_DIR}/plugins/backends/ggml)
reprise_add_test(ggml logic_test.cpp ${shared}/extents.cpp ${shared}/kind.cpp USES Reprise::sdk)

if(NOT TARGET ggml_library)
  return()
endif()

# It needs a device, so tests/gpu starts it and ctest does not.
add_executable(gpu_test models_test.cpp ops_test.cpp)
target_link_libraries(gpu_test PRIVATE test_support ggml_shared cpu_native reprise_reference)
target_compile_options(gpu_test PRIVATE -O0)

add_library(stand_in MODULE stand_in.c)
set_target_properties(stand_in PROPERTIES
  SUFFIX ".so" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/ggml)
target_link_libraries(stand_in PRIVATE ${CMAKE_DL_LIBS})
