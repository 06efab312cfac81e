reprise_add_library(tokenizer USES reprise_checkpoint reprise_plugin)

reprise_add_library(template USES reprise_jinja reprise_reply reprise_tokenizer)

reprise_add_library(reply USES reprise_grammar reprise_plugin)
reprise_add_library(constraint USES reprise_reply reprise_tokenizer)

reprise_add_library(transcript USES reprise_reply reprise_template)

reprise_add_library(compress USES reprise_transcript)

reprise_add_library(vision USES reprise_image reprise_model reprise_tokenizer Threads::Threads)

reprise_add_library(embed USES reprise_model reprise_tokenizer Threads::Threads)

reprise_add_library(miss USES reprise_cache)

reprise_add_library(pipeline USES reprise_compress reprise_constraint reprise_miss)
reprise_add_library(service
  USES reprise_draft reprise_hub reprise_pipeline reprise_scheduler reprise_store reprise_vision)
reprise_add_library(roster USES reprise_embed reprise_service)
