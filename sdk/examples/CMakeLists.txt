# All the examples at once. Each folder also builds by itself.
cmake_minimum_required(VERSION 3.25)
project(RepriseExamples LANGUAGES C CXX)

set(REPRISE_PLUGIN_DIRECTORY ${PROJECT_BINARY_DIR}/plugins)
foreach(example adder bf16 bigram clip deepest mistral notebook square)
  add_subdirectory(${example})
endforeach()

# The first release's headers have no tokenizers.
get_target_property(headers reprise_sdk INTERFACE_INCLUDE_DIRECTORIES)
if(EXISTS ${headers}/reprise/tokenizer.h)
  add_subdirectory(byt5)
endif()
