add_executable(tokenize tokenize.cpp)
target_link_libraries(tokenize PRIVATE reprise_tokenizer)
target_compile_options(tokenize PRIVATE -O0)
