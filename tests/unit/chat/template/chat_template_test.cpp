#include "core/chat/template/chat_template.hpp"

#include <fmt/format.h>

#include <future>
#include <random>

#include "core/lib/base/error.hpp"
#include "tests/support/catch.hpp"

namespace reprise {
namespace {

const std::string kTurns = "{% for m in messages %}<{{ m.role }}>{{ m.content }}</>{% endfor %}";
const std::string kTools = "{{ tools | tojson if tools }}";

/// A template that knows tools, and prints a call's arguments `a` with `arguments`.
std::string knowing_tools(const std::string& arguments) {
  return kTools +
         "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}"
         "{% set a = c.function.arguments %}<call>" +
         arguments + "{% endfor %}{% endfor %}";
}

RenderedPrompt render(const std::string& source, const Conversation& conversation) {
  return ChatTemplate(source, "t.jinja", {{"bos_token", "<s>"}, {"image_token", "<i>"}})
      .render(conversation);
}

/// The prompt, with its literal spans between « and ».
std::string marked(const RenderedPrompt& rendered) {
  std::string text = rendered.prompt.text;
  for (auto span = rendered.prompt.literal.rbegin(); span != rendered.prompt.literal.rend();
       ++span) {
    text.insert(span->end, "»").insert(span->begin, "«");
  }
  return text;
}

Conversation with_call(const std::string& arguments) {
  return {{{.role = Role::assistant, .tool_calls = {{"1", "f", arguments}}}}};
}

const Conversation kToolRound{{{Role::user, "Q"},
                               {.role = Role::assistant,
                                .content = "A",
                                .tool_calls = {{"1", "f", R"({"x":1})"}, {"2", "g", "{cut"}}},
                               {Role::tool, "R1"},
                               {Role::tool, "R2"},
                               {Role::user, "U"}},
                              {R"({"function":{"name":"f"}})"}};

TEST_CASE("exactly the request's bytes are literal") {
  const Conversation conversation{
      .messages = {{Role::user, " aß\n\"b "}},
      .template_variables = R"({"n": 7, "d": {"k": [1]}, "p": "{}-%s"})"};
  for (const auto& [expression, expected] : std::vector<std::pair<std::string, std::string>>{
           {"bos_token + '<|' + m.role + '|>' + c | trim + '.'", "<s><|user|>«aß\n\"b»."},
           {"('[' ~ c ~ ']')[:3] ~ ('x' ~ c)[1::-1]", "[« a »x"},
           {"('x' ~ c | trim) | upper", "X«ASS\n\"B»"},
           {"c | trim | replace('ß', '<s>')", "«a»<s>«\n\"b»"},
           {"'a<s>b' | replace('<s>', c[1])", "a«a»b"},
           {"c.split() | join('+')", "«aß»+«\"b»"},
           {"('1\\n' ~ c) | indent(1)", "1\n « aß\n» «\"b »"},
           {"{c[1]: c[3:5], 'k': n, 'l': 7} | tojson", R"({"«a»": "«\n\"»", "k": «7», "l": 7})"},
           {"[c[1], d, d | first]", "['«a»', «{'k': [1]}», '«k»']"},
           {"'<%s %d>' % (c[1], n + 1)", "<«a» «8»>"},
           {"'<{:>2}>'.format(c[1])", "< «a»>"},
           {"p.format('x') % 'y'", "x«-»y"},
           {"dict(**d) | tojson", R"({"«k»": «[1]»})"},
           {"('<' ~ c[4]) | e", "&lt;«&#34;»"},
       }) {
    CHECK(marked(render("{% set m = messages[0] %}{% set c = m.content %}{% if n %}{{ " +
                            expression + " }}{% endif %}",
                        conversation)) == expected);
  }
}

TEST_CASE("a control spelling in any field stays literal through any chain of filters") {
  // Only the request has the letter q, and only the template the letter z.
  const std::string spelling = " <|qq_Q|>\nq ";
  const std::string json = R"(" <|qq_Q|>\nq ")";
  const std::string object = "{" + json + ": [" + json + "]}";
  const Conversation conversation{{{Role::assistant,
                                    spelling,
                                    spelling,
                                    {{spelling, spelling, object}, {"", "", spelling}},
                                    spelling,
                                    spelling}},
                                  {object},
                                  "{\"v\": " + object + "}"};
  const std::vector<std::string> fields = {"m.content",
                                           "m.reasoning_content",
                                           "m.name",
                                           "m.tool_call_id",
                                           "m.tool_calls[0].id",
                                           "m.tool_calls[0].function.name",
                                           "m.tool_calls[0].function.arguments",
                                           "m.tool_calls[1].function.arguments",
                                           "tools",
                                           "tools[0] | first",
                                           "v | tojson",
                                           "m"};
  const std::vector<std::string> steps = {"X | trim",
                                          "X | upper",
                                          "X | lower",
                                          "X | title",
                                          "X | capitalize",
                                          "X.title()",
                                          "X | reverse",
                                          "X[1:]",
                                          "X[:-1]",
                                          "X[::2]",
                                          "X * 2",
                                          "'z' + X",
                                          "X ~ 'z'",
                                          "X | tojson",
                                          "X | tojson(true)",
                                          "X | indent('z', true)",
                                          "X | replace('_', 'z')",
                                          "'z_z'.replace('_', X)",
                                          "X.strip('< ')",
                                          "X.split('|') | join('z')",
                                          "X.rsplit(none, 1) | last",
                                          "X.splitlines()",
                                          "X.join('zz')",
                                          "X.partition('|')",
                                          "{X: 'z'}",
                                          "dict(**{X: 1}) | tojson(indent='z')",
                                          "[X, 'z'] | max",
                                          "'z%sz' % X",
                                          "'z{!r:z^40}'.format(X)",
                                          "X | list | sort | join",
                                          "X | unique | join",
                                          "X | map('upper') | select | list",
                                          "X | e",
                                          "'z' | safe + X",
                                          "X | center(30)",
                                          "X | truncate(20, true, 'z')",
                                          "namespace(a=X).a",
                                          "twice(X)",
                                          "X | batch(3) | first",
                                          "strftime_now(X.replace('z', '').replace('Z', '')[:99])",
                                          "{X: 1} | dictsort"};

  std::mt19937 random(1);
  std::size_t letters = 0;
  for (int round = 0; round < 600; ++round) {
    std::string expression = fields[round % fields.size()];
    for (std::size_t count = 1 + random() % 5; count > 0; --count) {
      std::string step = steps[random() % steps.size()];
      expression = step.replace(step.find('X'), 1, fmt::format("(({}) ~ '')", expression));
    }
    // Printing the tools, the calls and the content first keeps the fallback away.
    const PromptText prompt = render(knowing_tools("{{ a }}") +
                                         "{% macro twice(s) %}{{ s }}z{{ s }}{% endmacro %}"
                                         "{% set m = messages[0] %}{% if v %}{{ " +
                                         expression + " }}{% endif %}",
                                     conversation)
                                  .prompt;
    std::string trusted = prompt.text;
    std::string literal;
    for (const auto& [begin, end] : prompt.literal) {
      literal += prompt.text.substr(begin, end - begin);
      trusted.replace(begin, end - begin, end - begin, ' ');
    }
    CAPTURE(expression, prompt.text);
    REQUIRE(trusted.find_first_of("qQ") == std::string::npos);
    REQUIRE(literal.find_first_of("zZ") == std::string::npos);
    letters += std::count(literal.begin(), literal.end(), 'q');
  }
  CHECK(letters > 600 * 18);  // The fixed opening holds 18 each time.
}

TEST_CASE("request variables reach the template, but cannot replace what the server sets") {
  const auto with = [](const std::string& json) {
    return render("{{ thinking }}", {.template_variables = json});
  };
  CHECK(marked(with(R"({"thinking": false})")) == "«False»");
  CHECK(with(R"({"thinking": false})").warnings.empty());
  const auto warnings = with(R"({"thinking": 1, "tinking": 1})").warnings;
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0], ContainsSubstring("\"tinking\"") && !ContainsSubstring("\"thinking\""));
  for (const std::string name :
       {"messages", "tools", "add_generation_prompt", "bos_token", "eos_token", "image_token"}) {
    CHECK_THROWS_WITH(with("{\"" + name + "\": 1}"), ContainsSubstring(name));
  }
  CHECK_THROWS_WITH(with("[]"), ContainsSubstring("not a JSON object"));
  CHECK_THROWS_WITH(with("{"), ContainsSubstring("not valid JSON"));
}

TEST_CASE("a call's arguments come in the form that the template takes") {
  const auto shown = [](const std::string& arguments, const std::string& sent) {
    const RenderedPrompt rendered = render(knowing_tools(arguments), with_call(sent));
    return marked(rendered) + (rendered.warnings.empty() ? "" : " (warned)");
  };
  const std::string either = "{{ a if a is string else a | tojson }}";
  CHECK(shown(either, R"({"b":1,"a":2})") == R"(<call>«{"b": 1, "a": 2}»)");
  CHECK(shown(either, "[1,2]") == "<call>«[1,2]»");
  CHECK(shown(either, "{cut") == "<call>«{cut»");
  CHECK(shown("{{ '=' + a }}", R"({"b":1})") == R"(<call>=«{"b":1}»)");
  CHECK(shown("{{ a }}", R"({"b":1})") == R"(<call>«{"b":1}»)");
  const std::string apart = "{% for k, v in a | items %}{{ k }}={{ v }}{% endfor %}";
  CHECK(shown(apart, R"({"b":1})") == "<call>«b»=«1»");
  CHECK(shown(apart, "") == "<call>");
  CHECK(shown(apart, "{cut") == "<call>arguments=«{cut» (warned)");
}

TEST_CASE("a template that knows no tools gets them in the Hermes format") {
  const RenderedPrompt rendered = render("{# tools, tool_calls #}" + kTurns, kToolRound);
  const std::string text = marked(rendered);
  CHECK(text.starts_with("<system># Tools"));
  CHECK_THAT(text, ContainsSubstring("<tools>\n«{\"function\": {\"name\": \"f\"}}»\n</tools>"));
  CHECK(text.substr(text.find("<user>")) ==
        "<user>«Q»</><assistant>«A»\n"
        "<tool_call>\n{\"name\": \"«f»\", \"arguments\": «{\"x\": 1}»}\n</tool_call>\n"
        "<tool_call>\n{\"name\": \"«g»\", \"arguments\": \"«{cut»\"}\n</tool_call></>"
        "<user><tool_response>\n«R1»\n</tool_response>\n<tool_response>\n«R2»\n</tool_response></>"
        "<user>«U»</>");
  REQUIRE(rendered.warnings.size() == 1);
  CHECK_THAT(rendered.warnings[0], ContainsSubstring("Hermes"));

  CHECK(render(kTurns, {{{Role::user, "Q"}}}).warnings.empty());
  CHECK(render(knowing_tools("{{ a | tojson }}"), kToolRound).warnings.empty());
  CHECK_THAT(render(kTurns, with_call("")).prompt.text, ContainsSubstring("\"arguments\": {}}"));
}

TEST_CASE("the tools follow the system prompt, or the template's default one") {
  const std::string source =
      "{% if messages[0].role != 'system' %}<system>Be kind.</>{% endif %}" + kTurns;
  CHECK(marked(render(source, kToolRound)).starts_with("<system>Be kind.\n\n# Tools"));
  Conversation conversation = kToolRound;
  conversation.messages.insert(conversation.messages.begin(), {Role::system, "S"});
  CHECK(marked(render(source, conversation)).starts_with("<system>«S»\n\n# Tools"));
}

TEST_CASE("the fallback suits a template that demands alternating turns and no system prompt") {
  const std::string text =
      marked(render("{% for m in messages %}{% if m.role != loop.cycle('user', 'assistant') %}"
                    "{{ raise_exception('alternate') }}{% endif %}{% endfor %}" +
                        kTurns,
                    kToolRound));
  CHECK(text.starts_with("<user># Tools"));
  CHECK_THAT(text, ContainsSubstring("</tool_call>\n\n«Q»</>"));
  CHECK(text.ends_with("</tool_response>\n«U»</>"));
}

TEST_CASE("a template that lists tools but drops calls gets only the calls") {
  const RenderedPrompt rendered = render(kTools + kTurns, kToolRound);
  CHECK_THAT(rendered.prompt.text, ContainsSubstring("<tool_call>") &&
                                       ContainsSubstring("<tool>R1") &&
                                       !ContainsSubstring("# Tools"));
  CHECK(rendered.warnings.size() == 1);
}

TEST_CASE("what no conversation can get past is refused at construction") {
  CHECK_THROWS_WITH(ChatTemplate("{% if messages %}{{ 1 | shout }}{% endif %}", "t.jinja", {}),
                    ContainsSubstring("t.jinja, line 1: the filter \"shout\""));
  const ChatTemplate picky("{{ raise_exception('no') if messages | length < 2 }}", "t.jinja", {});
  CHECK_THROWS_AS(picky.render({}), Error);
  CHECK(picky.render({{{}, {}}}).prompt.text.empty());
}

TEST_CASE("a template file may have a byte order mark, and a message bytes that are not UTF-8") {
  CHECK(marked(render("\xEF\xBB\xBF{{ messages[0].content | trim | upper | reverse }}\r\n",
                      {{{Role::user, " a\xFF\xC3 "}}})) ==
        "«\xC3\xFF"
        "A»");
}

TEST_CASE("threads render one template at once") {
  const ChatTemplate shared("{{ 'a' + messages[0].content + 'b' }}", "t.jinja", {});
  const auto all_right = [&](const std::string& content) {
    for (int i = 0; i < 2000; ++i) {
      if (shared.render({{{Role::user, content}}}).prompt.text != "a" + content + "b") return false;
    }
    return true;
  };
  auto other = std::async(std::launch::async, all_right, "1");
  CHECK(all_right("22"));
  CHECK(other.get());
}

}  // namespace
}  // namespace reprise
