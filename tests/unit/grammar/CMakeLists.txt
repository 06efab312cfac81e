reprise_add_test(grammar calls_test.cpp grammar_test.cpp USES reprise_grammar)

add_executable(constrain constrain.cpp)
target_link_libraries(constrain PRIVATE reprise_grammar)
target_compile_options(constrain PRIVATE -O0)
