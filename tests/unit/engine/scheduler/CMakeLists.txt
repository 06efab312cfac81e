reprise_add_test(engine cache_test.cpp device_test.cpp drafts_test.cpp engine_test.cpp
  loans_test.cpp pool_test.cpp reply_test.cpp scheduler_test.cpp shortlist_test.cpp time_test.cpp
  USES reprise_miss reprise_scheduler reprise_tokenizer)
