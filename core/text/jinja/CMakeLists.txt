reprise_add_library(jinja
  access.cpp builtin.cpp check.cpp evaluate.cpp execute.cpp filters.cpp format.cpp functions.cpp
  lexer.cpp loop.cpp methods.cpp operators.cpp parse_expression.cpp parse_statement.cpp parser.cpp print.cpp
  sequence_filters.cpp strings.cpp template.cpp tests.cpp text.cpp unicode.cpp value.cpp
  USES reprise_base)
