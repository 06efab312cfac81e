# For macos.cmake: each program or library is an empty file.
foreach(language C CXX)
  foreach(rule LINK_EXECUTABLE CREATE_SHARED_LIBRARY CREATE_SHARED_MODULE CREATE_STATIC_LIBRARY)
    set(CMAKE_${language}_${rule} "<CMAKE_COMMAND> -E touch <TARGET>")
  endforeach()
endforeach()
