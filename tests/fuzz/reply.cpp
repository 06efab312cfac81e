// A model's output. The first bytes choose the format, the state of reasoning and where it is cut.
#include <nlohmann/json.hpp>

#include "core/chat/reply/parser.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"
#include "tests/fuzz/samples.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/constrained.hpp"

namespace reprise::test {
namespace {

/// The first three are kCallFormats.
constexpr std::array kReadFormats = {"hermes",  "xml", "llama", "gemma",
                                     "harmony", "glm", "atem",  "mistral"};

/// The engine gives only valid UTF-8.
std::string mended(std::string_view bytes) {
  return parse_json(dump_json(std::string(bytes)), "the output").get<std::string>();
}

bool is_object(const std::string& text) {
  try {
    return parse_json(text, "the arguments").is_object();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::vector<std::string> seeds() {
  const std::array<std::string, kReadFormats.size()> calls = {
      "So `x`.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": \"\\u00e9\", \"n\": -1.5e3, "
      "\"l\": [true, {}]}}\n</tool_call>",
      "<tool_call>\n<function=f>\n<parameter=a>\nx\n</parameter>\n<parameter=n>\n5\n</parameter>\n"
      "<parameter=l>\n[null]\n</parameter>\n</function>\n</tool_call>",
      R"({"name": "f", "parameters": {"a": "x"}}; {"name": "gone", "parameters": "{}"})",
      "<|channel>thought\nHm.<channel|><|tool_call>call:f{a:<|\"|>x<|\"|>,l:[{'n':None}]}<tool_"
      "call|>",
      "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary<|message|>"
      "So."
      "<|end|><|start|>assistant to=functions.f<|channel|>analysis "
      "<|constrain|>json<|message|>{\"a\":\"x\"}",
      "<tool_call>f<arg_key>a</arg_key><arg_value>x</arg_value></tool_call>",
      " to=self<|message|>Hm.to=f<|message|><atem:function_calls>\n<atem:invoke name=\"f\">\n"
      "<atem:parameter name=\"a\">x</atem:parameter>\n</atem:invoke>\n</atem:function_calls><|eom|>"
      "<|start|>assistant to=user<|message|>So.",
      R"([THINK]Hm.[/THINK][TOOL_CALLS]f[ARGS]{"a": "x"}[TOOL_CALLS]gone[ARGS]{})"};
  std::vector<std::string> inputs;
  for (std::size_t format = 0; format < calls.size(); ++format) {
    for (const char* before : {"", "<think>\nHm.\n</think>\n\n", "<think>", "```\n"}) {
      inputs.push_back(with_choice(format, with_choice(0, with_choice(3, before + calls[format]))));
    }
    for (const char* damaged :
         {"```json\n[{'name': 'f', 'arguments': {'a': 5, 'n': None, 'l': (),},}]\n```",
          R"(<tool_call>[{"name": "f", "arguments": {"n": "5"}}, {"name": "f", "arguments": {})",
          "So.\n<function=f>\n<parameter=a>\nx\n<parameter=l>\n['y']\n</l>\n</function>"}) {
      inputs.push_back(with_choice(format, with_choice(0, with_choice(4, damaged))));
    }
  }
  return inputs;
}

void fuzz(std::string_view input) {
  ReplyParser::Options options{syntax_named(kReadFormats[take_choice(input, kReadFormats.size())]),
                               {R"({"function":{"name":"f","parameters":)" + kToolSchema + "}}"},
                               {"gone"}};
  options.syntax.think.start = static_cast<ThinkSyntax::Start>(take_choice(input, 3));
  const std::size_t stride = take_choice(input, 16) + 1;
  if (stride % 3 == 0) options.strict = {"f"};
  options.parallel = stride % 4 != 0;
  const std::string text = with_flags(options.syntax, mended(input));

  ReplyParser whole(options);
  ReplyParser split(options);
  whole.read(text);
  for (std::size_t at = 0; at < text.size(); at += stride) split.read(text.substr(at, stride));
  whole.finish(stride % 2 == 1);
  split.finish(stride % 2 == 1);
  expect(whole.reply() == split.reply(), "how the output is split does not matter");
  expect(whole.reply().reader_fault.empty(), "a format's own reader keeps its contract");
  for (const ToolCall& call : whole.reply().calls) {
    expect(is_object(call.arguments), "a complete call has a JSON object");
  }
}

}  // namespace reprise::test
