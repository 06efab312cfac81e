set(REPRISE_PLUGIN_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}/stalling)
reprise_add_plugin(stalling compressor.cpp)
reprise_add_plugin(pausing tier.cpp)
