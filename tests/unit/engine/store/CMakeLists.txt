reprise_add_test(store store_test.cpp plugins_test.cpp ${PROJECT_SOURCE_DIR}/core/cli/cache_command.cpp
  ${PROJECT_SOURCE_DIR}/core/cli/cache_maintenance.cpp
  USES reprise_store)
add_dependencies(store_test ram_plugin disk_plugin lru_plugin cost_plugin)
