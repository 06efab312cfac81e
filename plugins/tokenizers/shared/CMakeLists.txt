add_library(tokenizers_shared STATIC added_tokens.cpp reading.cpp unicode.cpp)
target_link_libraries(tokenizers_shared PUBLIC Reprise::sdk fmt::fmt PkgConfig::UTF8PROC)
set_target_properties(tokenizers_shared PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
