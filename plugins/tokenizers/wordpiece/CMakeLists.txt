reprise_add_plugin(wordpiece encoder.cpp folder.cpp gguf.cpp normalizer.cpp plugin.cpp)
target_link_libraries(wordpiece_plugin PRIVATE tokenizers_shared Boost::headers)
