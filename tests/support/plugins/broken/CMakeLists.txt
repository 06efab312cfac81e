set(REPRISE_PLUGIN_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}/broken)
reprise_add_plugin(broken plugin.cpp graph_faults.cpp)
target_link_libraries(broken_plugin PRIVATE ${CMAKE_DL_LIBS})
