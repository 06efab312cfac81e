# Copies the ggml that the build found to lib/reprise/ggml, where the plugins look first: the
# original may lie in a home that a service cannot enter, or on another machine.
function(reprise_install_ggml)
  get_target_property(folder ggml_library GGML_LIB_DIR)
  get_target_property(modules ggml_library GGML_BACKEND_DIR)
  set(licences ${folder}/../share/licenses)
  # The system's own stays where all find it. Homebrew's libraries name each other by full paths.
  if(folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES AND folder MATCHES "^/(usr|lib)"
      OR APPLE AND NOT EXISTS ${licences}/ggml)
    return()
  endif()

  foreach(place ${folder} ${folder}/../libexec ${folder}/../bin ${modules})
    file(GLOB libraries ${place}/libggml-*)
    list(FILTER libraries INCLUDE REGEX "/libggml-(base|cpu|cuda|metal|vulkan)[^/]*$")
    install(FILES ${libraries} DESTINATION lib/reprise/ggml)
  endforeach()

  # What they need of their package, where these names may be links to another folder.
  file(GLOB companions RELATIVE ${folder} ${folder}/lib*.so.*)
  list(FILTER companions INCLUDE REGEX
    "^lib(cudart|cublas|cublasLt|nvrtc)\\.so\\.[0-9]+$|^libnvrtc-builtins\\.so\\.[0-9]+\\.[0-9]+$")
  foreach(name ${companions})
    file(REAL_PATH ${folder}/${name} file)
    install(FILES ${file} DESTINATION lib/reprise/ggml RENAME ${name})
  endforeach()

  foreach(name ggml cuda)
    install(DIRECTORY ${licences}/${name} DESTINATION share/doc/reprise/licenses OPTIONAL)
  endforeach()
  install(CODE "if(NOT EXISTS \"${licences}/ggml\")
    message(WARNING \"ggml is copied without its licence: put that in ${licences}/ggml\")
  endif()")
endfunction()
