reprise_add_library(engine
  batch.cpp draft_depth.cpp engine.cpp job.cpp logits.cpp prompt_pictures.cpp reply_writer.cpp
  request_check.cpp request_log.cpp sampler.cpp scheduler.cpp step_cost.cpp
  USES reprise_base reprise_cache reprise_tokenizer Threads::Threads)
