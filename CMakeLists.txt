cmake_minimum_required(VERSION 3.25)
project(Reprise VERSION 0.1.0 LANGUAGES C CXX)

option(REPRISE_TESTS "Build the tests" ON)
option(REPRISE_WERROR "Treat compiler warnings as errors" OFF)
option(REPRISE_FUZZ "Build the fuzzers, with clang, and by default with ASan and UBSan" OFF)
set(REPRISE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(scripts/cmake/Compiler.cmake)
include(scripts/cmake/Dependencies.cmake)
include(sdk/cmake/RepriseConfig.cmake)

# The build tree has the shape of an installed one, so the program finds its parts the same way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(REPRISE_PLUGIN_DIRECTORY ${PROJECT_BINARY_DIR}/lib/reprise/plugins)

add_subdirectory(sdk/reference)
add_subdirectory(plugins)
add_subdirectory(core)
include(scripts/cmake/Install.cmake)

if(REPRISE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(REPRISE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
