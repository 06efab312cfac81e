# For macos.cmake: the sources that a Mac may compile, and this configuration leaves out.
function(reprise_add_other_sources)
  file(GLOB sources CONFIGURE_DEPENDS plugins/*/*/absent.cpp sdk/examples/*/*.c sdk/examples/*/*.cpp
    tests/fuzz/*.cpp)
  add_library(other_sources OBJECT ${sources})
  set_target_properties(other_sources PROPERTIES UNITY_BUILD OFF)
  target_include_directories(other_sources PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(other_sources PRIVATE REPRISE_VERSION="" JINJA_CASES="")
  target_link_libraries(other_sources PRIVATE reprise_server Boost::headers PkgConfig::XXHASH)
endfunction()
cmake_language(DEFER CALL reprise_add_other_sources)
