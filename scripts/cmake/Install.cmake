# A relocatable tree: the program finds lib/ and share/ beside its own folder, so those names are
# fixed, whatever the system calls its library folder.
include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/InstallGgml.cmake)

install(TARGETS reprise DESTINATION bin)
get_target_property(plugin_targets plugins MANUALLY_ADDED_DEPENDENCIES)
install(TARGETS ${plugin_targets} DESTINATION lib/reprise/plugins)
if(TARGET ggml-probe)
  install(TARGETS ggml-probe DESTINATION lib/reprise/plugins)
  reprise_install_ggml()
endif()
install(DIRECTORY configs DESTINATION share/reprise PATTERN systemd EXCLUDE)
install(FILES configs/systemd/reprise.service DESTINATION lib/systemd/system)
install(PROGRAMS scripts/xdna_kernels.py DESTINATION share/reprise)
install(FILES README.md DESTINATION share/doc/reprise)
install(DIRECTORY docs DESTINATION share/doc/reprise)

install(DIRECTORY sdk/include/reprise DESTINATION include)
install(DIRECTORY sdk/examples sdk/reference DESTINATION share/reprise)
write_basic_package_version_file(RepriseConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES sdk/cmake/RepriseConfig.cmake sdk/cmake/ReprisePlugin.cmake
  ${PROJECT_BINARY_DIR}/RepriseConfigVersion.cmake DESTINATION lib/cmake/Reprise)

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_NAME reprise)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "A local LLM server for long agent conversations")
set(CPACK_PACKAGE_CONTACT "The Reprise project" CACHE STRING "The maintainer of the .deb")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/Bundle.cmake)
# A file of each library that is all headers, by which to find its licence.
set(CPACK_REPRISE_COMPILED_IN ${Boost_CONFIG} ${CLI11_CONFIG} ${nlohmann_json_CONFIG})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
include(CPack)
