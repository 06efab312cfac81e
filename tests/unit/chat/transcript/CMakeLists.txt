reprise_add_test(history agents_test.cpp history_test.cpp pictures_test.cpp shapes_test.cpp
  USES reprise_transcript reprise_store)

add_executable(check_history check_history.cpp)
target_link_libraries(check_history PRIVATE reprise_transcript)
target_compile_options(check_history PRIVATE -O0)
