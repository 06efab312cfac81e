if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# -O3 is kept for the kernels; elsewhere it only slows the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
# A fused multiply-add that the compiler chooses could differ between two copies of one loop.
add_compile_options(-ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies inside std::string's own operator+.
  add_compile_options(-Wno-restrict)
endif()
if(REPRISE_WERROR)
  add_compile_options(-Werror)
endif()
if(REPRISE_FUZZ AND NOT REPRISE_SANITIZE)
  set(REPRISE_SANITIZE address,undefined)
endif()
if(REPRISE_SANITIZE)
  add_compile_options(-fsanitize=${REPRISE_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  add_link_options(-fsanitize=${REPRISE_SANITIZE})
else()
  # With a sanitizer, this would take minutes for each set of kernels.
  set(REPRISE_HOT_CODE -O3)
endif()

# Most of a file's time in the compiler and in clang-tidy goes to the headers that all files share.
# So private names must differ within a library; a file with flags of its own is compiled alone.
option(CMAKE_UNITY_BUILD "Compile the sources of a target together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
