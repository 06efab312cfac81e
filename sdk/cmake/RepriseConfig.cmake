# find_package(Reprise) gives the header-only target Reprise::sdk and reprise_add_plugin().
if(NOT TARGET Reprise::sdk)
  get_filename_component(_reprise_include "${CMAKE_CURRENT_LIST_DIR}/../include" ABSOLUTE)
  add_library(reprise_sdk INTERFACE)
  target_include_directories(reprise_sdk INTERFACE "${_reprise_include}")
  target_compile_features(reprise_sdk INTERFACE cxx_std_20)
  add_library(Reprise::sdk ALIAS reprise_sdk)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/ReprisePlugin.cmake")
