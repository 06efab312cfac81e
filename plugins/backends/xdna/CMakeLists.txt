reprise_add_plugin(xdna
  device.cpp kernel_files.cpp packing.cpp placement.cpp products.cpp tail_cache.cpp xdna.cpp)
target_link_libraries(xdna_plugin PRIVATE PkgConfig::XXHASH ${CMAKE_DL_LIBS})
target_compile_options(xdna_plugin PRIVATE ${REPRISE_HOT_CODE})

# An XRT without hardware contexts, such as Debian 12's, knows no NPU.
find_path(XRT_INCLUDE_DIR xrt/xrt_hw_context.h HINTS $ENV{XILINX_XRT}/include /opt/xilinx/xrt/include)
find_library(XRT_LIBRARY xrt_coreutil HINTS $ENV{XILINX_XRT}/lib /opt/xilinx/xrt/lib)
if(NOT XRT_INCLUDE_DIR OR NOT XRT_LIBRARY)
  message(STATUS "No XRT: xdna will not run; see docs/backends.md")
  return()
endif()
add_library(xdna_xrt MODULE xrt_driver.cpp)
target_include_directories(xdna_xrt SYSTEM PRIVATE ${XRT_INCLUDE_DIR})
target_link_libraries(xdna_xrt PRIVATE Reprise::sdk ${XRT_LIBRARY} uuid)
set_target_properties(xdna_xrt PROPERTIES
  PREFIX "" OUTPUT_NAME xdna-xrt SUFFIX .driver
  LIBRARY_OUTPUT_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}
  INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(xdna_plugin xdna_xrt)
install(TARGETS xdna_xrt DESTINATION lib/reprise/plugins)
