find_package(Catch2 CONFIG REQUIRED)

include_directories(${PROJECT_SOURCE_DIR})

add_library(test_support STATIC support/catch_main.cpp)
target_link_libraries(test_support PUBLIC Catch2::Catch2 bpe_encoder)
target_compile_options(test_support PRIVATE -O0)

# Neither test plugins nor test programs may land beside the real ones.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(REPRISE_PLUGIN_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins)
# Test programs find the real profiles and plugins as the program does: beside their own folder.
foreach(folder lib share)
  file(CREATE_LINK ../${folder} ${PROJECT_BINARY_DIR}/tests/${folder} SYMBOLIC)
endforeach()

# reprise_add_test(<name> <source>... [USES <target>...]) adds the Catch2 program <name>_test.
function(reprise_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  add_executable(${name}_test ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name}_test PRIVATE test_support ${arg_USES})
  # Tests spend their time in the code under test, and Catch2's macros are slow to optimise.
  target_compile_options(${name}_test PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS support/plugins/*/CMakeLists.txt unit/*/CMakeLists.txt
  unit/*/*/CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
