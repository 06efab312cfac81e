// A Jinja template, over the variables of tests/e2e/test_jinja.py and a conversation.
#include "core/lib/jinja/template.hpp"

#include <fstream>

#include "tests/fuzz/target.hpp"

namespace reprise::test {
namespace {

constexpr std::string_view kVariables =
    "{% set n, x, s, u = 7, 2.5, '  Hello, World ', 'héllo 世界 😀!' %}"
    "{% set l, rows = [3, 1, 2, 1], [[1, 2], [3, 4]] %}"
    "{% set d = {'a': 1, 'nested': {'list': [none, 'é'], 'ok': true}} %}"
    "{% set people = [{'name': 'Zoë', 'age': 30, 'pet': {'kind': 'cat'}}, {'name': 'Bo'}] %}"
    "{% set messages = [{'role': 'user', 'content': 'Hi'}] %}";

/// Far below the server's limit, so that an endless loop does not use up the run.
constexpr std::size_t kSteps = 20'000;

void add_if_sound(std::vector<std::string>& inputs, const std::string& source) {
  try {
    fuzz(source);
    inputs.push_back(source);
  } catch (const Error&) {
    return;  // Some of the cases are there to fail.
  }
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs;
  std::ifstream expressions(JINJA_CASES "/expressions.txt");
  for (std::string line; std::getline(expressions, line);) add_if_sound(inputs, "{{" + line + "}}");
  std::ifstream templates(JINJA_CASES "/templates.txt");
  std::string source;
  for (std::string line; std::getline(templates, line);) {
    if (line == "----") add_if_sound(inputs, source);
    source = line == "----" ? "" : source + line + "\n";
  }
  expect(inputs.size() > 100, "most of the interpreter's test cases are seeds");
  return inputs;
}

void fuzz(std::string_view input) {
  const jinja::Template program(std::string(kVariables).append(input), "the input");
  const PromptText prompt = program.render({}, kSteps);
  for (const PromptText::Span& span : prompt.literal) {
    expect(span.begin <= span.end && span.end <= prompt.text.size(), "a span lies in its text");
  }
}

}  // namespace reprise::test
