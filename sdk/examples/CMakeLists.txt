# All the examples at once. Each folder also builds by itself.
cmake_minimum_required(VERSION 3.25)
project(RepriseExamples LANGUAGES C CXX)

set(REPRISE_PLUGIN_DIRECTORY ${PROJECT_BINARY_DIR}/plugins)
foreach(example adder bf16 bigram byt5 clip deepest functionary mistral notebook s3fifo square)
  add_subdirectory(${example})
endforeach()
add_subdirectory(../reference reference)
