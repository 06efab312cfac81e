# Each class is in a header, so that unit tests and fuzzers can build it in.
reprise_add_plugin(hermes hermes/hermes.cpp)
reprise_add_plugin(qwen-xml qwen-xml/qwen_xml.cpp)
reprise_add_plugin(llama-json llama-json/llama_json.cpp)
