# Tests link this library, to make tokenizers of vocabularies that they write themselves.
add_library(bpe_encoder STATIC
  bpe.cpp encoder.cpp gguf.cpp splitter.cpp tokenizer_json.cpp vocabulary.cpp)
target_link_libraries(bpe_encoder PUBLIC tokenizers_shared Boost::headers PRIVATE PkgConfig::PCRE2)
set_target_properties(bpe_encoder PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

reprise_add_plugin(bpe plugin.cpp)
target_link_libraries(bpe_plugin PRIVATE bpe_encoder)
