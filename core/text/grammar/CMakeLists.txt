reprise_add_library(grammar
  automaton.cpp grammars.cpp json_matcher.cpp json_values.cpp number.cpp overlap.cpp reply_constraint.cpp
  reply_layout.cpp reply_plan.cpp rules.cpp schema.cpp token_index.cpp
  USES reprise_reply reprise_tokenizer)
