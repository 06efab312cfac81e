set(REPRISE_PLUGIN_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}/kv_mutant)
reprise_add_plugin(kv-mutant plain.cpp)
reprise_add_plugin(by-layer layered.cpp)
