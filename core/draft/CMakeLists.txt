reprise_add_library(draft drafting_runner.cpp open_drafter.cpp tracked_sequence.cpp
  USES reprise_plugin)
