set(REPRISE_PLUGIN_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}/policy_mutant)
reprise_add_plugin(policy_mutant plugin.cpp)
