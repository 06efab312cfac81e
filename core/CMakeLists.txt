# The coverage that guides libFuzzer. The plugins' kernels would crawl with it.
if(REPRISE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# TSan does not know fences. Asio's locks order its handlers as well, and those it does know.
if(REPRISE_SANITIZE MATCHES "thread")
  add_compile_definitions(BOOST_ASIO_DISABLE_FENCED_BLOCK)
endif()

# reprise_add_library(<name> [FROM <folder>...] [USES <target>...]) adds the static library
# reprise_<name>, made of the sources in those folders: by default, in the folder <name>.
function(reprise_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FROM;USES")
  if(NOT arg_FROM)
    set(arg_FROM ${name})
  endif()
  list(TRANSFORM arg_FROM APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_FROM})
  add_library(reprise_${name} STATIC ${sources})
  target_include_directories(reprise_${name} PUBLIC ${include_roots})
  target_link_libraries(reprise_${name} PUBLIC ${arg_USES})
endfunction()

# Includes go only down the floors. Each has an include root that holds nothing but a link to it, and
# is compiled with its own and those below. So "core/chat/..." is not found from the engine.
foreach(floor lib engine chat server cli)
  set(root ${CMAKE_CURRENT_BINARY_DIR}/roots/${floor})
  file(MAKE_DIRECTORY ${root}/core)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${floor} ${root}/core/${floor} SYMBOLIC)
  list(APPEND include_roots ${root})
  add_subdirectory(${floor})
endforeach()
