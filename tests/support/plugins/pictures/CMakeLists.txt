set(REPRISE_PLUGIN_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}/pictures)
reprise_add_plugin(altered family.cpp)
target_link_libraries(altered_plugin PRIVATE ${CMAKE_DL_LIBS})
reprise_add_plugin(flawed processor.cpp)
