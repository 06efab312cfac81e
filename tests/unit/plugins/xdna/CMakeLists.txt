add_library(xdna_simulator MODULE simulator.cpp)
target_include_directories(xdna_simulator PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(xdna_simulator PRIVATE Reprise::sdk)
target_compile_options(xdna_simulator PRIVATE ${REPRISE_HOT_CODE})
set_target_properties(xdna_simulator PROPERTIES
  PREFIX "" SUFFIX .driver LIBRARY_OUTPUT_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY})

set(xdna ${PROJECT_SOURCE_DIR}/plugins/backends/xdna)
reprise_add_test(xdna xdna_test.cpp ${xdna}/device.cpp ${xdna}/kernel_files.cpp ${xdna}/packing.cpp
  ${xdna}/tail_cache.cpp USES Reprise::sdk PkgConfig::XXHASH ${CMAKE_DL_LIBS})
target_compile_definitions(xdna_test PRIVATE SIMULATOR="$<TARGET_FILE:xdna_simulator>")
add_dependencies(xdna_test xdna_simulator)
