reprise_add_library(grammar
  automaton.cpp derivatives.cpp grammars.cpp json_matcher.cpp json_values.cpp number.cpp overlap.cpp
  pattern.cpp regex.cpp reply_constraint.cpp reply_layout.cpp reply_plan.cpp rules.cpp schema.cpp
  spelled_character.cpp token_index.cpp
  USES reprise_reply reprise_tokenizer PRIVATE PkgConfig::UTF8PROC)
