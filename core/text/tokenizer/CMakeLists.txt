reprise_add_library(tokenizer
  added_tokens.cpp bpe.cpp folder_assets.cpp gguf_assets.cpp splitter.cpp text_assets.cpp
  tokenizer.cpp tokenizer_json.cpp unicode.cpp vocabulary.cpp
  USES reprise_model Boost::headers PkgConfig::PCRE2 PkgConfig::UTF8PROC)
