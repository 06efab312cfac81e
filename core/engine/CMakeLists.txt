reprise_add_library(config USES reprise_base PRIVATE tomlplusplus::tomlplusplus)
reprise_add_library(plugin USES reprise_config PRIVATE ${CMAKE_DL_LIBS})
reprise_add_library(memory USES reprise_base)
reprise_add_library(model
  USES reprise_checkpoint reprise_memory reprise_plugin PRIVATE PkgConfig::XXHASH)
set_source_files_properties(model/held_tensor.cpp PROPERTIES COMPILE_OPTIONS "${REPRISE_HOT_CODE}")
reprise_add_library(store USES reprise_plugin reprise_threads
  PRIVATE Boost::headers PkgConfig::XXHASH)
reprise_add_library(cache USES reprise_store)
reprise_add_library(draft USES reprise_model)
reprise_add_library(scheduler USES reprise_cache Threads::Threads)

file(GLOB profiles CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*.toml)
foreach(profile ${profiles})
  get_filename_component(name ${profile} NAME)
  configure_file(${profile} ${PROJECT_BINARY_DIR}/share/reprise/configs/${name} COPYONLY)
endforeach()
