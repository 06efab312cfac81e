reprise_add_library(history
  canonical.cpp composer.cpp echo.cpp habits.cpp layout.cpp pictures.cpp prefill.cpp prompter.cpp recall.cpp
  records.cpp results.cpp seams.cpp splice.cpp staging.cpp tool_log.cpp trail.cpp variables.cpp
  USES reprise_chat reprise_reply reprise_tokenizer)
