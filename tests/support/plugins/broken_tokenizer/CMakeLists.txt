set(REPRISE_PLUGIN_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}/broken_tokenizer)
reprise_add_plugin(broken_tokenizer plugin.cpp)
