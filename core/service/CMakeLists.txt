reprise_add_library(loader
  backend_runner.cpp held_tensor.cpp load_model.cpp model_graph.cpp quantize.cpp
  USES reprise_memory reprise_model reprise_plugin)
set_source_files_properties(quantize.cpp PROPERTIES COMPILE_OPTIONS -O3)

reprise_add_library(service load.cpp
  USES reprise_chat reprise_engine reprise_hub reprise_loader reprise_tokenizer)
