reprise_add_library(reply
  answer_reader.cpp call_block.cpp json_call.cpp json_scanner.cpp parser.cpp tool_schemas.cpp
  xml_call.cpp xml_value.cpp
  USES reprise_schema)
