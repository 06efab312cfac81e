# CPack runs this on the tree that it is about to pack. A .deb names its libraries instead.
if(NOT CPACK_GENERATOR STREQUAL "TGZ")
  return()
endif()
find_program(DPKG_QUERY dpkg-query)
find_program(PATCHELF patchelf)
if(NOT DPKG_QUERY OR NOT PATCHELF OR NOT CMAKE_HOST_LINUX)
  message(WARNING "The archive will need this system's libraries. Bundling them takes Debian or "
    "Ubuntu, and patchelf, which ./run package installs")
  return()
endif()
execute_process(COMMAND_ERROR_IS_FATAL ANY
  COMMAND ${CMAKE_CURRENT_LIST_DIR}/../bundle.sh ${CPACK_TEMPORARY_DIRECTORY} ${CPACK_REPRISE_COMPILED_IN})
