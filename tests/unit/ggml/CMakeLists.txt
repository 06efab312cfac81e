# ggml's CMake package insists on the SDK of every device that it was built for, and this plugin
# needs only two of its libraries. So it takes them from beside ggml_DIR.
if(NOT ggml_DIR)
  return()
endif()
get_filename_component(prefix ${ggml_DIR}/../../.. ABSOLUTE)
find_library(GGML_BASE ggml-base PATHS ${prefix}/lib NO_DEFAULT_PATH NO_CACHE REQUIRED)
find_library(GGML_CPU ggml-cpu PATHS ${prefix}/lib NO_DEFAULT_PATH NO_CACHE REQUIRED)

set(REPRISE_PLUGIN_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}/ggml)
reprise_add_plugin(ggml plugin.cpp)
target_include_directories(ggml_plugin SYSTEM PRIVATE ${prefix}/include)
target_link_libraries(ggml_plugin PRIVATE ${GGML_BASE} ${GGML_CPU})
