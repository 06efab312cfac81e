# Tests link this library, to make tokenizers of vocabularies that they write themselves.
add_library(bpe_encoder STATIC
  added_tokens.cpp bpe.cpp encoder.cpp gguf.cpp splitter.cpp tokenizer_json.cpp unicode.cpp
  vocabulary.cpp)
target_link_libraries(bpe_encoder
  PUBLIC Reprise::sdk Boost::headers PRIVATE fmt::fmt PkgConfig::PCRE2 PkgConfig::UTF8PROC)
set_target_properties(bpe_encoder PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

reprise_add_plugin(bpe plugin.cpp)
target_link_libraries(bpe_plugin PRIVATE bpe_encoder)
