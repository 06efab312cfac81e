set(REPRISE_PLUGIN_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}/products)
reprise_add_plugin(products plugin.cpp)
