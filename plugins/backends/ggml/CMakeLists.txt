# What cuda, metal and vulkan share. Only ggml's headers are used here; see api.hpp. Without them the
# plugins are still built, so that they can say what is missing.
find_package(ggml CONFIG QUIET)
# ./run compares this with the original, to notice an upgrade.
file(REMOVE ${PROJECT_BINARY_DIR}/ggml-config.found)
if(EXISTS ${ggml_DIR}/ggml-config.cmake)
  file(COPY_FILE ${ggml_DIR}/ggml-config.cmake ${PROJECT_BINARY_DIR}/ggml-config.found)
endif()
if(ggml_FOUND AND GGML_VERSION VERSION_LESS 0.12)
  message(STATUS "ggml ${GGML_VERSION} is older than 0.12")
  set(ggml_FOUND FALSE)
endif()

add_library(ggml_shared STATIC backend.cpp kind.cpp survey.cpp)
target_link_libraries(ggml_shared PUBLIC Reprise::sdk ${CMAKE_DL_LIBS})
set_target_properties(ggml_shared PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD_BATCH_SIZE 0)
if(NOT APPLE AND NOT REPRISE_SANITIZE)
  target_link_options(ggml_shared INTERFACE LINKER:-z,defs)
endif()

if(NOT ggml_FOUND)
  message(STATUS "No ggml: cuda, metal and vulkan will not run; see docs/backends.md")
  target_sources(ggml_shared PRIVATE absent.cpp)
  return()
endif()
message(STATUS "ggml ${GGML_VERSION} in ${GGML_LIB_DIR}: ${GGML_AVAILABLE_BACKENDS}")

add_library(ggml_library STATIC library.cpp messages.cpp)
target_include_directories(ggml_library SYSTEM PUBLIC ${GGML_INCLUDE_DIR})
target_compile_definitions(ggml_library PUBLIC
  REPRISE_GGML_LIBRARY="${GGML_LIB_DIR}"
  REPRISE_GGML_MODULES="${GGML_BACKEND_DIR}"
  REPRISE_GGML_VERSION="${GGML_VERSION}")
target_link_libraries(ggml_library PUBLIC Reprise::sdk ${CMAKE_DL_LIBS})
set_target_properties(ggml_library PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  GGML_LIB_DIR "${GGML_LIB_DIR}" GGML_BACKEND_DIR "${GGML_BACKEND_DIR}")

add_executable(ggml-probe kind.cpp probe_main.cpp)
target_link_libraries(ggml-probe PRIVATE ggml_library)
set_target_properties(ggml-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY})

target_sources(ggml_shared PRIVATE
  device.cpp engine.cpp executor.cpp footprint.cpp host_nodes.cpp inputs.cpp lower_attention.cpp
  lower_experts.cpp lower_host_ops.cpp lower_moves.cpp lower_recurrence.cpp lower_rows.cpp
  lower_selection.cpp lowering.cpp model.cpp operands.cpp page_pool.cpp placement.cpp
  program.cpp scratch.cpp sequence.cpp shortlists.cpp state.cpp step_plan.cpp tensor_set.cpp
  token_rows.cpp transfers.cpp weight_types.cpp weights.cpp whole_nodes.cpp)
target_link_libraries(ggml_shared PUBLIC ggml_library cpu_native Threads::Threads)
add_dependencies(ggml_shared ggml-probe)
