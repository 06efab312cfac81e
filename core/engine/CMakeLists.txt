reprise_add_library(engine
  engine.cpp job.cpp logits.cpp reply_writer.cpp request_check.cpp request_log.cpp sampler.cpp
  scheduler.cpp
  USES reprise_base reprise_cache reprise_tokenizer Threads::Threads)
