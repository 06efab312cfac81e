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

# The ops of the reference backend, for `reprise check`. Its plugin is built as a vendor's would be.
add_library(reprise_reference STATIC sdk/reference/reference.cpp sdk/reference/head_codec.cpp)
target_include_directories(reprise_reference PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(reprise_reference PUBLIC Reprise::sdk)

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
