reprise_add_library(model checkpoint.cpp file_checks.cpp gguf.cpp gguf_names.cpp gguf_parts.cpp
  hugging_face.cpp safetensors.cpp USES reprise_base)
