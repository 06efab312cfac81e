// Errors and limits. What templates print is compared with jinja2 in tests/e2e/test_jinja.py.
#include <random>

#include "core/lib/jinja/template.hpp"
#include "tests/support/catch.hpp"

namespace reprise::jinja {
namespace {

using Table = std::vector<std::pair<std::string, std::string>>;

std::string times(std::size_t count, const std::string& text) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

/// The text, or the error.
std::string outcome(const std::string& source, std::size_t steps = 1'000'000) {
  try {
    return Template(source, "t.jinja").render({}, steps).text;
  } catch (const Error& error) {
    return error.what();
  }
}

/// A template that applies `step` to ns.x, which starts as `start`, 100,000 times.
std::string repeated(const std::string& start, const std::string& step) {
  return "{% set ns = namespace(x=" + start + ") %}{% for i in range(100000) %}" +
         "{% set ns.x = " + step + " %}{% endfor %}done";
}

TEST_CASE("what is not supported is named at construction, with its line and the way out") {
  for (const auto& [source, named] : Table{
           {"{% include 'x' %}", "tag \"include\""},
           {"{% if x %}{% import 'x' as y %}{% endif %}", "tag \"import\""},
           {"{{ x | shout }}", "filter \"shout\""},
           {"{% if x %}{{ x | urlize }}{% endif %}", "filter \"urlize\""},
           {"{{ x | map('urlize') }}", "filter \"urlize\""},
           {"{% if x %}{% for y in x %}{{ y | shout }}{% endfor %}{% endif %}", "filter \"shout\""},
           {"{{ x is loud }}", "test \"loud\""},
           {"{% for y in x %}{{ y.encode() }}{% endfor %}", "method \"encode\""},
           {"{% set _ = x.append(1) %}", "method \"append\""},
           {"{{ shout() }}", "function \"shout\""},
           {"{% if x %}{{ lipsum() }}{% endif %}", "function \"lipsum\""},
       }) {
    CHECK_THROWS_WITH(Template("one\r\n{# two\n#}" + source, "t.jinja"),
                      "t.jinja, line 3: the " + named +
                          " is not supported; set model.template to another template");
  }
}

TEST_CASE("an unknown name in a branch is reported when the branch is taken") {
  for (const char* use : {"'' | shout", "'' is shout", "''.shout()", "shout()"}) {
    const Template guarded(std::string("{% if taken %}\n{{ ") + use + " }}{% endif %}ok",
                           "t.jinja");
    Dict variables;
    CHECK(guarded.render(variables).text == "ok");
    variables.set("taken", true);
    CHECK_THROWS_WITH(
        guarded.render(variables),
        ContainsSubstring("line 2") && ContainsSubstring("\"shout\" is not supported"));
  }
}

TEST_CASE("an error is one line that gives the place and the cause") {
  for (const auto& [source, message] : Table{
           {"{% if a %}\n\n{% endfor %}", "line 3: expected endif for the block of line 1"},
           {"\n{{ 1 'a\nb' }}", R"(line 2: expected the end of the tag but found "a\x0ab")"},
           {"{{ 'a'\n + 1 }}", "line 2: cannot add an integer to a string"},
           {"{% macro f() %}\n{{ a.b }}{% endmacro %}\n{{ f() }}", "line 2: the undefined \"a\""},
           {"{{ raise_exception('no\\nway') }}", "refuses the conversation: no\\x0away"},
       }) {
    CHECK_THAT(outcome(source), ContainsSubstring(message) && ContainsSubstring("model.template") &&
                                    !ContainsSubstring("\n"));
  }
}

TEST_CASE("a template that is too large or too deep is refused") {
  for (const std::string& source : {
           times(kMaxSourceBytes + 1, " "),
           "{{ " + times(1000, "a") + " }}",
           "{{ " + times(5000, "("),
           "{{ " + times(5000, "[{1:"),
           "{{ " + times(5000, "-"),
           "{{ " + times(5000, "not "),
           "{{ " + times(5000, "f("),
           "{{ " + times(5000, "1 if 1 else "),
           "{{ 1" + times(5000, " if 1"),
           "{{ 1" + times(5000, "+1"),
           "{{ a" + times(5000, ".b"),
           "{{ a" + times(5000, "|d"),
           "{{ a" + times(5000, " is eq a[a"),
           "{% set " + times(5000, "("),
           times(5000, "{% if 1 %}"),
       }) {
    CAPTURE(source.substr(0, 40));
    CHECK_THROWS_WITH(Template(source, "t.jinja"), ContainsSubstring("exceeds the limit of"));
  }
}

TEST_CASE("a template that would not end is stopped") {
  const std::string doubling =
      "{% set ns = namespace(a=[], b=[]) %}{% for i in range(90) %}"
      "{% set ns.a = [ns.a, ns.a] %}{% set ns.b = [ns.b, ns.b] %}{% endfor %}";
  for (const auto& [source, limit] : Table{
           {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "the recursion"},
           {"{% macro f(a=f()) %}{% endmacro %}{{ f() }}", "the recursion"},
           {"{% macro f() %}{% call f() %}{% endcall %}{{ caller() }}{% endmacro %}{{ f() }}",
            "the recursion"},
           {"{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}", "the recursion"},
           {"{% set n = namespace(l={}) %}{% for x in range(9999) if n.l.length != 0 %}"
            "{% set n.l = loop %}{% endfor %}",
            "the recursion"},
           {"{{ 'a' | map(*(['map'] * 9999)) }}", "the nesting of filters"},
           {repeated("[]", "[ns.x]"), "the nesting of a value"},
           {repeated("[]", "[ns.x].index"), "the nesting of a value"},
           {"{% set n = namespace() %}{% set n.n = n %}{{ n }}", "the nesting of a value"},
           {repeated("0", "range(99999)"), "steps"},
           {repeated("[1]", "ns.x + ns.x"), "steps"},
           {doubling + "{{ ns.a == ns.b }}", "steps"},
           {doubling + "{{ ns.a | tojson }}", "steps"},
           {"{{ ('a' * 99999 + 'b') in 'a' * 999999 }}", "steps"},
           {"{{ range(10 ** 18) }}", "a range"},
           {repeated("2", "ns.x * ns.x"), "64 bits"},
           {"{{ 9 ** 9999999999 }}", "64 bits"},
           {"{{ (-9223372036854775807 - 1) // -1 }}", "64 bits"},
           {"{{ 1e300 | int }}", "64 bits"},
           {"{{ strftime_now('%99999Y' * 999) }}", "a date"},
       }) {
    CAPTURE(source);
    CHECK_THAT(outcome(source), ContainsSubstring(limit) && ContainsSubstring("exceeds the limit"));
  }
}

TEST_CASE("text and memory are bounded") {
  CHECK_THAT(outcome("{{ 'a' * 10 ** 18 }}", kMaxSteps), ContainsSubstring("64 MiB"));
  CHECK_THAT(outcome("{{ '%99999999999999999999s' % 1 }}", kMaxSteps), ContainsSubstring("64 MiB"));
  CHECK_THAT(outcome(repeated("[]", "ns.x + ['a' * 9999999]"), kMaxSteps),
             ContainsSubstring("512 MiB"));
  // 1 GB in all, but what is dropped is given back.
  CHECK(outcome("{% for i in range(999) %}{% set x = 'a' * 500000 %}{% endfor %}done", kMaxSteps) ==
        "done");
}

// The sanitizers see a leak or a dangling pointer here.
TEST_CASE("values may refer to themselves and outlive their blocks") {
  const std::string start = "{% set n = namespace() %}";
  CHECK(outcome(start + "{% set n.all = [n, {1: n}, [n].index] %}done") == "done");
  CHECK(outcome(repeated("0", "namespace(next=ns.x)"), kMaxSteps) == "done");
  CHECK(outcome("{% for x in 'a' %}{{ loop.changed(loop) }}{% endfor %}") == "True");
  CHECK_THAT(outcome(start + "{% for x in 'ab' if x %}{% set n.l = loop %}{% break %}{% endfor %}"
                             "{{ n.l.last }}"),
             ContainsSubstring("after its loop has ended"));
  CHECK_THAT(outcome(start + "{% with %}{% macro f() %}{{ n }}{% endmacro %}{% set n.f = f %}"
                             "{% endwith %}{{ n.f() }}"),
             ContainsSubstring("after the block that defined it has ended"));
}

TEST_CASE("appending in a loop takes linear work") {
  List messages;
  for (int i = 0; i < 500; ++i) messages.add(Text(std::string(1200, 'x'), true));
  Dict variables;
  variables.set("messages", std::move(messages));
  const auto render = [&](const std::string& step) {
    return Template("{% set ns = namespace(out='') %}{% for m in messages %}{% set ns.out = " +
                        step + " %}{% endfor %}{{ ns.out }}",
                    "t.jinja")
        .render(variables, 100'000);
  };
  for (const char* step : {"ns.out + '<' + m + '>'", "ns.out ~ ('<' ~ m ~ '>')"}) {
    const PromptText prompt = render(step);
    CHECK(prompt.text.size() == 500 * 1202);
    CHECK(prompt.literal.size() == 500);
  }
  // Control: prepending copies all the text each time, and the steps count that.
  CHECK_THROWS_WITH(render("m + ns.out"), ContainsSubstring("steps"));
}

TEST_CASE("a damaged template renders or gives an error") {
  const std::string whole =
      "{%- macro f(a, b='\\u00e9\\n') %}{{ '%5s|{:>3}'.format(1) % a[::-1] ~ b }}{% endmacro -%}"
      "{% raw %}{{{% endraw %}{# é #}{% for k, v in {'é': [1.5e3, 0x1f]}.items() if k %}"
      "{{ f(k | upper) if v is not none else -v.0 ** 2 }}{{ v | tojson(indent=2) }}{% endfor %}";
  REQUIRE_THAT(outcome(whole), ContainsSubstring("1500.0"));
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string source = whole;
    source.replace(random() % whole.size(), random() % 4,
                   whole.substr(random() % whole.size(), random() % 6));
    if (round % 4 == 0) source.resize(random() % source.size());
    refused += outcome(source).starts_with("t.jinja, line 1: ") ? 1 : 0;
  }
  CHECK(refused > 1000);
  CHECK(refused < 5000);
}

}  // namespace
}  // namespace reprise::jinja
