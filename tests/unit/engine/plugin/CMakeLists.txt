# These have folders of their own, so that no other test meets them.
function(add_sample_plugin folder name)
  set(REPRISE_PLUGIN_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}/${folder})
  reprise_add_plugin(${name} sample_plugin.c)
  target_compile_definitions(${name}_plugin PRIVATE NAME="${name}" ${ARGN})
  add_dependencies(plugin_test ${name}_plugin)
endfunction()

reprise_add_test(plugin plugin_test.cpp USES reprise_plugin)
add_sample_plugin(samples sample)
add_sample_plugin(samples sample_two)
add_sample_plugin(dashed sample-two)
add_sample_plugin(faulty faulty)
add_sample_plugin(foreign foreign reprise_plugin_entry=another_entry)
