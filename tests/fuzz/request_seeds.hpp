// Bodies that use most of each protocol, by the route that takes them.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tests/fuzz/samples.hpp"

namespace reprise::test {

inline std::vector<std::pair<std::string, std::string>> sample_requests() {
  const std::string chat =
      R"({"messages":[{"role":"system","content":"S"},{"role":"user","content":[{"type":"text",)"
      R"("text":"Hi"}]},{"role":"assistant","reasoning_content":"R","tool_calls":[{"id":"c",)"
      R"("type":"function","function":{"name":"f","arguments":"{\"a\":1}"}}]},{"role":"tool",)"
      R"("tool_call_id":"c","content":"T"}],"tools":[{"type":"function","function":{"name":"f",)"
      R"("strict":true,"parameters":)" +
      kToolSchema + R"(}}],"tool_choice":"auto","parallel_tool_calls":false,"stream":true})";
  const std::string messages =
      R"({"max_tokens":9,"system":[{"type":"text","text":"S"}],"messages":[{"role":"user",)"
      R"("content":"Hi"},{"role":"assistant","content":[{"type":"thinking","thinking":"R",)"
      R"("signature":""},{"type":"tool_use","id":"c","name":"f","input":{"a":1}}]},{"role":"user",)"
      R"("content":[{"type":"tool_result","tool_use_id":"c","content":"T","is_error":true}]}],)"
      R"("tools":[{"name":"f","input_schema":{}}],"tool_choice":{"type":"auto"},)"
      R"("thinking":{"type":"enabled","budget_tokens":4},"stop_sequences":["x"],"stream":true})";
  return {
      {"/v1/chat/completions", chat},
      {"/v1/chat/completions",
       R"({"messages":[{"role":"user","content":"Hi"}],"max_tokens":5,"seed":1,"top_p":0.5,)"
       R"("logprobs":true,"top_logprobs":2,"logit_bias":{"65":5},"reasoning_effort":"low",)"
       R"("chat_template_kwargs":{"v":[1]},"response_format":{"type":"json_schema",)"
       R"("json_schema":{"name":"s","schema":{"enum":[1]}}}})"},
      {"/v1/chat/completions",
       R"({"messages":[{"role":"user","name":"ann","content":[{"type":"file","file":{"file_data":)"
       R"("data:text/plain;base64,SGk="}}]},{"role":"assistant","function_call":{"name":"f",)"
       R"("arguments":"{}"}},{"role":"function","name":"f","content":"T"},{"role":"assistant",)"
       R"("content":"a"}],"functions":[{"name":"f"}],"continue_final_message":true,"seed":-1,)"
       R"("n_predict":4,"repeat_penalty":1.1,"stop_token_ids":[1],"logit_bias":[["a",false]],)"
       R"("stop":"b","structured_outputs":{"regex":"a+b?"}})"},
      {"/v1/responses",
       R"({"input":[{"role":"user","content":"Hi"},{"type":"shell_call","call_id":"c",)"
       R"("action":{"commands":["ls"]}}],"tools":[{"type":"shell"},{"type":"apply_patch"}]})"},
      {"/v1/completions", R"({"prompt":[1,2],"echo":true,"logprobs":1,"max_tokens":2,"stop":"x"})"},
      {"/v1/completions",
       R"({"prompt":"Hi","stream":true,"stream_options":{"include_usage":true}})"},
      {"/v1/completions", R"({"prompt":["a",[1,2]],"n":2,"echo":true,"logprobs":1,"stream":true})"},
      {"/v1/chat/completions",
       R"({"messages":[{"role":"user","content":"Hi"}],"n":3,"stop":"x","guided_regex":"a+"})"},
      {"/detokenize", R"({"tokens":[1,200,65]})"},
      {"/tokenize", R"({"content":"Hi é","with_pieces":true,"add_special":true})"},
      {"/apply-template", chat},
      {"/v1/messages", messages},
      {"/v1/messages/count_tokens", messages},
      {"/v1/responses", R"({"input":"Hi","text":{"format":{"type":"json_object"}}})"},
      {"/v1/responses",
       R"({"instructions":"S","input":[{"role":"user","content":[{"type":"input_text","text":"Hi"}]},)"
       R"({"type":"reasoning","summary":[],"content":[{"type":"reasoning_text","text":"R"}]},)"
       R"({"type":"custom_tool_call","call_id":"c","name":"p","input":"x"},)"
       R"({"type":"function_call","call_id":"d","namespace":"m","name":"f","arguments":"{}"},)"
       R"({"type":"function_call_output","call_id":"d","output":"T"}],"tools":[{"type":"custom",)"
       R"("name":"p"},{"type":"namespace","name":"m","tools":[{"type":"function","name":"f"}]},)"
       R"({"type":"web_search"}],"tool_choice":"auto","store":false,"stream":true})"}};
}

}  // namespace reprise::test
