# CPack runs this on the tree that it is about to pack. A .deb names its libraries instead.
if(NOT CPACK_GENERATOR STREQUAL "TGZ")
  return()
endif()
find_program(DPKG_QUERY dpkg-query)
if(NOT DPKG_QUERY OR NOT CMAKE_HOST_LINUX)
  message(WARNING "The archive needs this system's libraries: only Debian's can be bundled")
  return()
endif()
execute_process(COMMAND_ERROR_IS_FATAL ANY
  COMMAND ${CMAKE_CURRENT_LIST_DIR}/../bundle.sh ${CPACK_TEMPORARY_DIRECTORY} ${CPACK_REPRISE_COMPILED_IN})
