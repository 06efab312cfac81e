set(REPRISE_PLUGIN_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}/scripted)
reprise_add_plugin(scripted plugin.cpp)
