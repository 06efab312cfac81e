reprise_add_library(check USES reprise_reference reprise_service)
reprise_add_library(compare USES reprise_check)
reprise_add_library(report USES reprise_check)
reprise_add_library(simulate USES reprise_server reprise_store)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(reprise ${sources})
target_link_libraries(reprise PRIVATE
  reprise_check reprise_compare reprise_hub reprise_plugin reprise_report reprise_server
  reprise_service reprise_simulate reprise_store CLI11::CLI11 CURL::libcurl PkgConfig::EDIT)
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_DEFINITIONS REPRISE_VERSION="${PROJECT_VERSION}"
  COMPILE_OPTIONS -O1)

# The program is of no use without its plugins, so building the one builds the others.
add_dependencies(reprise plugins)
