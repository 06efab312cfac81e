// What the client meant reaches the prompt, whatever the template would refuse or drop.
#include "tests/unit/chat/transcript/any_order.hpp"

#include "core/chat/template/reply_syntax.hpp"
#include "tests/support/catch.hpp"
#include "tests/unit/chat/transcript/agent.hpp"

namespace reprise::test {
namespace {

const std::string kTurns =
    "{% for m in messages %}<|in|>{{ m.role + ' ' + m.content }}<|out|>{% endfor %}"
    "{{ '<|in|>assistant ' if add_generation_prompt }}";

/// It has a switch, which its system prompt can overrule, and looks for no reasoning.
const std::string kOverruled = R"(
{%- set on = enable_thinking is not false or '/think' in messages[0].content %}
{%- for m in messages %}{{ '<|in|>' + m.role + '\n' }}
{{- '<think>\n\n</think>\n' if m.role == 'assistant' and not on }}{{ m.content + '<|out|>' }}
{%- endfor %}{% if add_generation_prompt %}{{ '<|in|>assistant\n' }}
{{- '<think>\n\n</think>\n' if not on }}{% endif %})";

std::string refusing(const std::string& condition, const std::string& rest) {
  return "{% for m in messages %}{% if " + condition + " %}{{ raise_exception('no') }}{% endif %}" +
         "{% endfor %}" + rest;
}

Prompt prompt_of(const std::string& source, const Conversation& conversation) {
  const ChatTemplate chat_template(source, "test", {});
  return PromptBuilder(chat_template, agent_tokenizer(), {}).render(conversation);
}

TEST_CASE("a history of any shape is taken, with all its text and its results in order") {
  const std::string source = GENERATE(
      as<std::string>(), kHermesTemplate, kXmlTemplate, kBareTemplate, kTurns,
      refusing("m.role != loop.cycle('user', 'assistant')", kTurns),
      refusing(
          "m.role == 'tool' and (loop.first or loop.previtem.role not in ['tool', 'assistant'])",
          kHermesTemplate),
      refusing("m.role == 'tool' and m.tool_call_id | length != 9", kHermesTemplate),
      refusing("m.role == 'user' and not loop.first and loop.previtem.role == 'tool'",
               kHermesTemplate),
      refusing(
          "m.tool_calls | length == 3 or not messages | selectattr('role', 'eq', 'user') | list",
          kXmlTemplate));
  const ChatTemplate chat_template(source, "test", {});
  const PromptBuilder prompt_builder(chat_template, agent_tokenizer(), {});
  Findings findings;
  for (unsigned seed = 0; seed < 150; ++seed) check_any_order(prompt_builder, seed, findings);
  for (const auto& [what, example] : findings.examples) {
    CAPTURE(source, what, example);
    CHECK_FALSE(what.starts_with("broken"));
  }
  CHECK(findings.counts["results follow their calls"] > 50);
}

TEST_CASE("a result never passes for that of another call") {
  const Message calls{Role::assistant, "", "", {{"1", "north", "{}"}, {"2", "south", "{}"}}};
  const Message south{Role::tool, "pears", "", {}, "2"};
  const Message north{Role::tool, "apples", "", {}, "1"};
  const std::string text =
      prompt_of(kHermesTemplate,
                {{{.content = "Hi"}, calls, south, {Role::assistant, "So."}, north}})
          .text;
  CHECK(text.find("gave no result") < text.find("pears"));
  CHECK(contains(text, "earlier call to north:\napples"));
}

TEST_CASE("a speaker's name stands before the text, unless the template shows it") {
  Conversation conversation{{{.content = "Tea.", .name = "ann"},
                             {.role = Role::assistant, .content = "So.", .name = "bot"}}};
  CHECK(contains(prompt_of(kTurns, conversation).text,
                 "user ann: Tea.<|out|><|in|>assistant bot: So."));
  const std::string naming =
      "{% for m in messages %}<|in|>{{ m.name }} {{ m.content }}<|out|>{% endfor %}";
  CHECK(contains(prompt_of(naming, conversation).text, "<|in|>ann Tea.<|out|><|in|>bot So."));

  ChatTemplate chat_template(kHermesTemplate, "test", {});
  Agent agent(chat_template, agent_tokenizer());
  agent.reply("So.");
  agent.echo().name = "bot";
  agent.say(Role::user, "More.");
  CHECK(agent.is_warm());
}

TEST_CASE("reasoning reaches the prompt wherever the template looks for it") {
  const auto turns = [](const std::string& body) {
    return "{% for m in messages %}<|in|>" + body + "<|out|>{% endfor %}";
  };
  Conversation conversation{
      {{.content = "Hi"}, {Role::assistant, "So.", "Hmm."}, {.content = "More"}}};
  CHECK(
      contains(prompt_of(turns("{{ m.thinking }}{{ m.content }}"), conversation).text, "Hmm.So."));
  CHECK(
      contains(prompt_of(turns("{{ m.reasoning }}{{ m.content }}"), conversation).text, "Hmm.So."));
  const std::string parts =
      "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
      "{{ '[T]' + p.thinking + '[/T]' if p.type == 'thinking' else p.text }}{% endfor %}{% endif "
      "%}";
  CHECK(contains(prompt_of(turns(parts), conversation).text, "[T]Hmm.[/T]So."));
  CHECK_FALSE(contains(prompt_of(turns("{{ m.content }}"), conversation).text, "Hmm."));
  CHECK(contains(prompt_of(kOverruled, conversation).text, "<think>\nHmm.\n</think>\n\nSo."));
  conversation.reasoning = Reasoning::off;
  CHECK(contains(prompt_of(kOverruled, conversation).text, "assistant\n<think>\n\n</think>\nSo."));
}

TEST_CASE("reasoning is switched off by the empty block, where the switch has given way") {
  const Prompt prompt = prompt_of(
      kOverruled,
      {.messages = {{Role::system, "/think"}, {.content = "Hi"}}, .reasoning = Reasoning::off});
  CHECK(prompt.text.ends_with("Hi<|out|><|in|>assistant\n<think>\n\n</think>\n"));
  CHECK(prompt.syntax.think.start == ThinkSyntax::Start::closed);
}

TEST_CASE("an effort becomes the nearest one that the template takes") {
  const auto told = [](const std::string& opening, Effort effort) {
    const Prompt prompt =
        prompt_of(opening + "|" + kTurns, {.messages = {{.content = "Hi"}}, .effort = effort});
    return prompt.has_effort ? prompt.text.substr(0, prompt.text.find('|')) : "nothing";
  };
  const std::string choosy =
      "{% set e = reasoning_effort | default('xhigh') %}{% if e not in ['low', 'medium', 'xhigh'] "
      "%}"
      "{{ raise_exception('no') }}{% endif %}{{ e }}";
  const std::string printing = "{{ reasoning_strength | default('medium') }}";
  const std::string partial = "{{ 'Hard!' if reasoning_effort == 'max' }}";
  std::vector<std::string> found;
  for (const Effort effort : {Effort::minimal, Effort::medium, Effort::high, Effort::max}) {
    found.push_back(
        join(std::array{told(choosy, effort), told(printing, effort), told(partial, effort)}));
  }
  CHECK(found == std::vector<std::string>{"low, low, nothing", "medium, medium, nothing",
                                          "xhigh, high, nothing", "xhigh, high, Hard!"});
}

TEST_CASE("the token that ends a turn is the template's closer, or else the next header") {
  const auto end_of = [](const std::string& source) {
    const auto token = chat::discover_end_token({source, "test", {}}, agent_tokenizer(), {});
    return token ? std::string(agent_tokenizer().piece(*token)) : "";
  };
  CHECK(end_of(kTurns) == "<|out|>");
  CHECK(end_of("{% for m in messages %}<|in|>{{ m.role + m.content }}{% endfor %}") == "<|in|>");
  CHECK(end_of("{% for m in messages %}<|in|>{{ m.content }} END{% endfor %}").empty());
}

}  // namespace
}  // namespace reprise::test
