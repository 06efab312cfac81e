# Each class is in a header, so that unit tests and fuzzers can build it in.
reprise_add_plugin(hermes hermes/hermes.cpp)
reprise_add_plugin(qwen-xml qwen-xml/qwen_xml.cpp)
reprise_add_plugin(llama-json llama-json/llama_json.cpp)
reprise_add_plugin(gemma-calls gemma-calls/gemma_calls.cpp)
reprise_add_plugin(harmony harmony/harmony.cpp)
reprise_add_plugin(glm-xml glm-xml/glm_xml.cpp)
reprise_add_plugin(atem atem/atem.cpp)
reprise_add_plugin(mistral-calls mistral-calls/mistral_calls.cpp)
