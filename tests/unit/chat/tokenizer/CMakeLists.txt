reprise_add_test(tokenizer abi.c tokenizer_test.cpp text_assets_test.cpp USES reprise_tokenizer)
set_target_properties(tokenizer_test PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF)

add_executable(tokenize tokenize.cpp)
target_link_libraries(tokenize PRIVATE reprise_tokenizer)
target_compile_options(tokenize PRIVATE -O0)
add_dependencies(tokenize bpe_plugin wordpiece_plugin)
