set(REPRISE_PLUGIN_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}/variant)
reprise_add_plugin(variant plugin.cpp)
