reprise_add_test(transcript agents_test.cpp prompt_builder_test.cpp pictures_test.cpp normalize_test.cpp
  USES reprise_transcript reprise_store)

add_executable(check_transcript check_transcript.cpp)
target_link_libraries(check_transcript PRIVATE reprise_transcript bpe_encoder)
target_compile_options(check_transcript PRIVATE -O0)
