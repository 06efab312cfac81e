#include "core/chat/template/reply_syntax.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/reply_formats.hpp"
#include "tests/unit/chat/reply/templates.hpp"

namespace reprise::test {
namespace {

ReplySyntax syntax_of(const std::string& source) {
  const reply::Trials trials = chat::render_reply_trials({source, "test", {}});
  return reply::choose_format(shipped_formats(), trials).value_or(reply::Description()).syntax;
}

CallSyntax calls_of(const std::string& source) { return syntax_of(source).calls; }

ThinkSyntax think_of(const std::string& source) {
  return chat::discover_think_syntax({source, "test", {}});
}

std::string outline(const CallSyntax& s) {
  return "TEXT" + s.after_content + s.before_name + "NAME" + s.after_name + s.before_key + "K" +
         s.after_key + "V" + s.after_value + s.after_arguments;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (auto at = text.find(from); at != text.npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

constexpr const char* kNoTools = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}";

TEST_CASE("the call format comes from the template, with its exact text") {
  for (const char* source : {kHermesTemplate, kNoTools}) {
    CHECK(syntax_of(source).format.name == "hermes");
    CHECK(outline(calls_of(source)) ==
          "TEXT\n<tool_call>\n{\"name\": \"NAME\", \"arguments\": KV}\n</tool_call>");
    CHECK(calls_of(source).parallel);
  }
  CHECK(syntax_of(kXmlTemplate).format.name == "qwen-xml");
  CHECK(outline(calls_of(kXmlTemplate)) ==
        "TEXT\n\n<tool_call>\n<function=NAME>\n<parameter=K>\nV\n</parameter>\n</function>\n"
        "</tool_call>");
  CHECK(syntax_of(kBareTemplate).format.name == "llama-json");
  CHECK(outline(calls_of(kBareTemplate)) == R"(TEXT{"name": "NAME", "parameters": KV})");
  CHECK_FALSE(calls_of(kBareTemplate).parallel);

  const CallSyntax renamed = calls_of(replaced(kHermesTemplate, "tool_call>", "use>"));
  CHECK(renamed.open + renamed.close == "<use></use>");
  CHECK_FALSE(syntax_of(replaced(kBareTemplate, R"('{"name)", R"('CALL {"name)")).reads_calls());
}

TEST_CASE("the think markers and their switch come from the template") {
  const ThinkSyntax renamed = think_of(replaced(kHermesTemplate, "think>", "muse>"));
  CHECK(renamed.known);
  CHECK(renamed.before_reasoning + "R" + renamed.after_reasoning == "<muse>\nR\n</muse>\n\n");
  CHECK(renamed.open + renamed.close == "<muse></muse>");
  CHECK(renamed.switch_variable == "enable_thinking");
  CHECK(think_of(kXmlTemplate).known);
  CHECK(think_of(kXmlTemplate).switch_variable.empty());
  CHECK_FALSE(think_of(kBareTemplate).known);
}

}  // namespace
}  // namespace reprise::test
