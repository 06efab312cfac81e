reprise_add_library(config config.cpp key_names.cpp owner_keys.cpp quantity.cpp reader.cpp
  sources.cpp
  USES reprise_base PRIVATE tomlplusplus::tomlplusplus)

file(GLOB profiles CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*.toml)
foreach(profile ${profiles})
  get_filename_component(name ${profile} NAME)
  configure_file(${profile} ${PROJECT_BINARY_DIR}/share/reprise/configs/${name} COPYONLY)
endforeach()
