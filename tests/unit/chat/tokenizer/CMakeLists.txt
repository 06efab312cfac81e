reprise_add_test(tokenizer tokenizer_test.cpp text_assets_test.cpp USES reprise_tokenizer)

add_executable(tokenize tokenize.cpp)
target_link_libraries(tokenize PRIVATE reprise_tokenizer)
target_compile_options(tokenize PRIVATE -O0)
