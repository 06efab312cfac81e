set(REPRISE_PLUGIN_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}/reply_formats)
reprise_add_plugin(channels channels.cpp)
