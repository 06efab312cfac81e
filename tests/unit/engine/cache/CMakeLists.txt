reprise_add_test(cache arrival_test.cpp faults_test.cpp model_test.cpp promises_test.cpp
  together_test.cpp windows_test.cpp
  USES reprise_miss reprise_scheduler reprise_store)
