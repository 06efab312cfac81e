reprise_add_library(history echo.cpp layout.cpp prompter.cpp records.cpp seams.cpp trail.cpp
  USES reprise_chat reprise_reply reprise_tokenizer)
