reprise_add_library(loader
  backend_runner.cpp digest_memo.cpp held_tensor.cpp load_model.cpp model_graph.cpp plan_log.cpp
  weights_digest.cpp
  USES reprise_memory reprise_model reprise_plugin PRIVATE PkgConfig::XXHASH)
set_source_files_properties(held_tensor.cpp PROPERTIES COMPILE_OPTIONS "${REPRISE_HOT_CODE}")

reprise_add_library(service
  compressor_plan.cpp drafting.cpp generate.cpp load.cpp model_host.cpp service_memory.cpp
  vision.cpp
  USES reprise_chat reprise_compress reprise_draft reprise_engine reprise_grammar reprise_history
       reprise_hub reprise_loader reprise_store reprise_tokenizer reprise_vision)
