reprise_add_test(cache arrival_test.cpp default_policy_test.cpp faults_test.cpp model_test.cpp
  promises_test.cpp together_test.cpp windows_test.cpp
  USES reprise_miss reprise_scheduler reprise_store)
add_dependencies(cache_test density_plugin)
