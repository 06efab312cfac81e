reprise_add_test(reply_parser damage_test.cpp families_test.cpp parser_test.cpp syntax_test.cpp
  USES reprise_reply reprise_template)
