reprise_add_test(store store_test.cpp plugins_test.cpp policy_test.cpp
  ${PROJECT_SOURCE_DIR}/core/cli/cache_command.cpp
  ${PROJECT_SOURCE_DIR}/core/cli/cache_maintenance.cpp
  USES reprise_store)
set(REPRISE_PLUGIN_DIRECTORY ${REPRISE_PLUGIN_DIRECTORY}/s3fifo)
reprise_add_plugin(s3fifo ${PROJECT_SOURCE_DIR}/sdk/examples/s3fifo/s3fifo.cpp)
add_dependencies(store_test ram_plugin disk_plugin lru_plugin cost_plugin s3fifo_plugin)
