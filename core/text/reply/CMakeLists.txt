reprise_add_library(reply
  answer_reader.cpp json_call.cpp json_scanner.cpp parser.cpp tool_schemas.cpp xml_call.cpp
  USES reprise_base)
