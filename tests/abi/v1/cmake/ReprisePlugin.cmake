# reprise_add_plugin(<name> <source>...)
#
# Adds the target <name>_plugin, which builds <name>.so against the SDK alone. The file goes to
# REPRISE_PLUGIN_DIRECTORY, if that is set.
function(reprise_add_plugin name)
  add_library(${name}_plugin MODULE ${ARGN})
  target_link_libraries(${name}_plugin PRIVATE Reprise::sdk)
  set_target_properties(${name}_plugin PROPERTIES
    PREFIX ""
    SUFFIX ".so"
    OUTPUT_NAME ${name}
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  if(REPRISE_PLUGIN_DIRECTORY)
    set_target_properties(${name}_plugin PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY})
  endif()
endfunction()
