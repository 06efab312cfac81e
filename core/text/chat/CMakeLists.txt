reprise_add_library(chat
  chat_template.cpp dialect.cpp efforts.cpp inlining.cpp reply_syntax.cpp request_values.cpp script.cpp
  USES reprise_jinja reprise_tokenizer)
