# The coverage that guides libFuzzer. The plugins' kernels would crawl with it.
if(REPRISE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# reprise_add_library(<name> <source>... [USES <target>...]) adds the static library reprise_<name>.
function(reprise_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  add_library(reprise_${name} STATIC ${arg_UNPARSED_ARGUMENTS})
  target_include_directories(reprise_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(reprise_${name} PUBLIC ${arg_USES})
endfunction()

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt text/*/CMakeLists.txt)
foreach(part ${parts})
  get_filename_component(folder ${part} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
