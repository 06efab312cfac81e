// What real agents do to a conversation. With REPRISE_TEST_TEMPLATE and REPRISE_TEST_VOCABULARY
// set, it runs over those files in the place of the small templates.
#include "core/chat/template/template_traits.hpp"
#include "tests/support/catch.hpp"
#include "tests/unit/chat/transcript/agent.hpp"

namespace reprise::test {
namespace {

constexpr const char* kFindTool = R"({"type": "function", "function": {"name": "find",
  "description": "Finds things.", "parameters": {"type": "object", "properties": {}}}})";

std::vector<std::string> agent_templates() {
  if (const auto given = given_template()) return {*given};
  return {kHermesTemplate, kXmlTemplate, kBareTemplate,
          "{% for m in messages %}<|in|>{{ m.role + ' ' + m.content }}<|out|>{% endfor %}"
          "{{ '<|in|>assistant ' if add_generation_prompt }}"};
}

struct Session {
  explicit Session(const std::string& source)
      : chat_template(source, "test", {{"bos_token", "<|begin_of_text|>"}}) {}

  void run_a_command() {
    REQUIRE(agent.reply(agent.call("run", {{"command", R"("ls")"}})).calls.size() == 1);
  }

  ChatTemplate chat_template;
  Agent agent{chat_template, agent_tokenizer()};
};

TEST_CASE("a tool loop and the next question read only what is new") {
  Session session(GENERATE(from_range(agent_templates())));
  Agent& agent = session.agent;
  for (int round = 0; round < 3; ++round) {
    session.run_a_command();
    if (round == 1) agent.echo().reasoning.clear();
    CHECK(agent.is_warm());
  }
  // After the sampled call comes what the template writes after one.
  const std::string own = session.chat_template.render(agent.conversation).prompt.text;
  const std::string tail =
      transcript::detokenize(agent_tokenizer(), Tokens(agent.render().tokens))
          .substr(transcript::detokenize(agent_tokenizer(), agent.served).size());
  CHECK(own.ends_with(agent.render().syntax.calls.after_arguments + tail));
  agent.reply("Done.");
  agent.say(Role::user, "More.");
  agent.restart();
  CHECK(agent.is_warm());
}

TEST_CASE("a respelled call is an echo, and any other change is an edit of that reply alone") {
  Session session(GENERATE(from_range(agent_templates())));
  Agent& agent = session.agent;
  session.run_a_command();
  const Tokens before = agent.served;
  agent.reply(agent.call("edit", {{"path", R"("a b")"}, {"line", R"("5")"}, {"text", R"("x  ")"}}));
  const Message said = agent.render().conversation.messages.at(4);
  agent.restart();
  for (const char* echo : {R"({"text":"x  ","line":"5","path":"a\u0020b"})",
                           R"({ "path": "a b", "line": 5, "text": "x  " })",
                           R"({"all": false, "path": "a b", "line": 5.0, "text": "x"})"}) {
    CAPTURE(echo);
    agent.echo().tool_calls.at(0).arguments = echo;
    CHECK(agent.is_warm());
    CHECK(agent.render().conversation.messages.at(4) == said);
    agent.echo().reasoning.clear();
  }
  for (const char* edit : {R"({"path": "a  b", "line": 5, "text": "x  "})",
                           R"({"path": "a b", "line": 6, "text": "x  "})",
                           R"({"path": "a b", "line": 5, "text": "x  ", "all": true})",
                           R"({"path": "a b", "text": "x  "})", R"({"path": "a b")"}) {
    CAPTURE(edit);
    agent.echo().tool_calls.at(0).arguments = edit;
    CHECK_FALSE(agent.is_warm());
    CHECK(begins_with(agent.render().tokens, before));
  }
  session.run_a_command();
  for (const char* edit : {R"({"command": "ls "})", R"({"command": "cd x && ls"})"}) {
    agent.echo().tool_calls.at(0).arguments = edit;
    CHECK_FALSE(agent.is_warm());
  }
}

TEST_CASE("a reply may come back as several items, and parallel calls suit any template") {
  Session session(GENERATE(from_range(agent_templates())));
  Agent& agent = session.agent;
  auto& messages = agent.conversation.messages;
  const std::string call = agent.call("run", {{"command", R"("ls")"}});
  const bool parallel = agent.render().syntax.calls.parallel;
  agent.reply(parallel ? "Look.\n" + call + "\n" + call : call);
  const Message whole = std::exchange(agent.echo(), {Role::assistant, "", agent.echo().reasoning});
  auto place = messages.insert(messages.begin() + 3, {Role::assistant, whole.content});
  for (const ToolCall& made : whole.tool_calls) {
    place = messages.insert(place + 1, {Role::assistant, "", "", {made}});
  }
  CHECK(whole.tool_calls.size() == (parallel ? 2 : 1));
  CHECK(agent.is_warm());
  CHECK(agent.render().boundaries.size() == messages.size() + 1);

  messages.push_back({Role::assistant,
                      "",
                      "",
                      {{"1", "run", R"({"a": "One"})"}, {"2", "run", R"({"a": "Two"})"}}});
  messages.push_back({Role::tool, "Second", "", {}, "2"});
  messages.push_back({Role::tool, "First", "", {}, "1"});
  const std::string text = agent.render().text;
  CHECK((text.find("Two") < text.find("Second") && text.find("One") < text.find("First")));
  CHECK((contains(text, "First") && contains(text, "Second") && agent.is_warm()));
}

TEST_CASE("a reply that is cut off anywhere is taken back, however the client kept it") {
  Session session(GENERATE(from_range(agent_templates())));
  Agent& agent = session.agent;
  const std::string call = agent.call("run", {{"command", R"("ls -l")"}});
  for (std::size_t size = 0; size < call.size(); size += 9) {
    agent.conversation.messages.resize(2);
    const ParsedReply reply = agent.reply(call.substr(0, size), true);
    agent.say(Role::user, "Go on.");
    CAPTURE(size);
    CHECK(agent.is_warm());
    if (reply.abandoned.empty()) continue;
    agent.conversation.messages.back() = {Role::tool, "Bad input.", "", {}, "c00000001"};
    for (const char* kept : {"", "{}", R"({"comm)"}) {
      agent.echo().tool_calls = {{"c00000001", "run", kept}};
      CHECK(agent.is_warm());
    }
  }
}

TEST_CASE("system messages stay in place") {
  Session session(GENERATE(from_range(agent_templates())));
  Agent& agent = session.agent;
  auto& messages = agent.conversation.messages;
  messages.insert(messages.begin() + 1, {Role::system, "More rules."});
  for (int round = 0; round < 20; ++round) {
    agent.say(Role::system, fmt::format("Reminder {}.", round));
    const Prompt prompt = agent.render();
    REQUIRE(begins_with(prompt.tokens, agent.served));
    const auto tail = std::span(prompt.tokens).subspan(agent.served.size());
    CHECK(contains(transcript::detokenize(agent_tokenizer(), tail), messages.back().content));
    CHECK(contains(prompt.text, "More rules."));
    session.run_a_command();
  }
}

TEST_CASE("on request, a change of tools is told where it happened, and the opening stays") {
  Session session(GENERATE(from_range(agent_templates())));
  Agent& agent = session.agent;
  agent.appends_tools = true;
  agent.restart();
  auto& tools = agent.conversation.tools;
  const auto news = [&] {
    const Prompt prompt = agent.render();
    REQUIRE(begins_with(prompt.tokens, agent.served));
    CHECK(prompt.conversation.tools == std::vector<std::string>{kEditTool, kRunTool});
    return prompt.text.substr(transcript::detokenize(agent_tokenizer(), agent.served).size());
  };
  session.run_a_command();
  tools = {kEditTool, kFindTool, kRunTool};
  CHECK((contains(news(), "Finds things.") && !contains(news(), "Runs.")));
  CHECK(warns_of(agent.render(), "added: \"find\""));
  CHECK(agent.reply(agent.call("find", {})).calls.size() == 1);
  agent.restart();
  CHECK_FALSE(contains(news(), "Finds things."));

  tools[2].replace(tools[2].find("Runs."), 5, "Sprints.");
  CHECK((contains(news(), "Sprints.") && warns_of(agent.render(), "changed: \"run\"")));
  agent.reply(agent.call("edit", {{"line", "5"}}));
  agent.echo().tool_calls.at(0).arguments = R"({"line": 5, "all": false})";

  const auto all = std::exchange(tools, {});
  agent.say(Role::user, "Summarize.");
  CHECK(contains(news(), "No tool can be called"));
  CHECK(agent.render().withdrawn_tools == std::vector<std::string>{"edit", "find", "run"});
  CHECK(warns_of(agent.render(), "no longer callable: \"edit\""));
  CHECK(agent.reply(agent.call("run", {})).calls.empty());

  tools = all;
  agent.say(Role::user, "Go on.");
  agent.restart();
  CHECK((contains(news(), "called again") && !contains(news(), "Sprints.")));
  CHECK(agent.render().withdrawn_tools.empty());
}

TEST_CASE("tools that come or go stand where the template puts them, and the loop is warm again") {
  Session session(GENERATE(from_range(agent_templates())));
  Agent& agent = session.agent;
  auto& tools = agent.conversation.tools;
  const auto is_the_templates = [&] {
    return agent.render().text == session.chat_template.render(agent.conversation).prompt.text;
  };
  tools.clear();
  agent.appends_tools = true;  // Not even then do first tools go anywhere else.
  agent.restart();
  agent.reply("Hello.");
  agent.say(Role::user, "Now.");
  for (const auto& list :
       {std::vector<std::string>{kRunTool}, {kRunTool, kFindTool}, {kEditTool, kRunTool}}) {
    tools = list;
    CHECK(is_the_templates());
    session.run_a_command();
    agent.appends_tools = false;
    agent.restart();
    CHECK(agent.is_warm());
  }
  tools[1].replace(tools[1].find("Runs."), 5, "Sprints.");
  CHECK((agent.is_warm() && contains(agent.render().text, "Sprints.")));
  tools.clear();
  CHECK((agent.is_warm() && contains(agent.render().text, "No tool can be called")));
}

TEST_CASE(
    "a reply is continued from its sampled tokens, and one that the client started is taken back") {
  Session session(GENERATE(from_range(agent_templates())));
  Agent& agent = session.agent;
  Conversation& conversation = agent.conversation;
  agent.reply("One, two", true);
  conversation.reply_start = Message{Role::assistant, "One, two"};
  conversation.messages.pop_back();
  CHECK(agent.render().tokens == agent.served);
  CHECK(agent.reply(", three").content == ", three");
  agent.say(Role::user, "More.");
  CHECK((agent.echo().content == "One, two, three" && agent.is_warm()));

  conversation.reply_start = Message{Role::assistant, "<|out|><|im_end|>Four"};
  const Prompt prompt = agent.render();
  CHECK((prompt.text.ends_with("<|im_end|>Four") && agent.is_warm()));
  const auto own = std::span(prompt.tokens).last(agent_tokenizer().encode({"Four"}).size() + 4);
  CHECK(std::ranges::none_of(own, [](Token token) { return agent_tokenizer().is_control(token); }));
  CHECK(agent.reply(", five") == ParsedReply{"", ", five"});
  agent.say(Role::user, "More.");
  CHECK(agent.is_warm());
}

TEST_CASE("tools in another spelling or order are the same tools") {
  Session session(GENERATE(from_range(agent_templates())));
  Agent& agent = session.agent;
  const char* respelled = R"({"function": {"parameters": {"properties": {}, "type": "object"},
    "description": "Finds\u0020things.", "name": "find"}, "type": "function"})";
  agent.conversation.tools = {kFindTool, kRunTool};
  const Prompt first = agent.render();
  session.run_a_command();
  const Prompt second = agent.render();
  for (const auto& tools : {std::vector<std::string>{kRunTool, respelled}, {respelled, kRunTool}}) {
    agent.conversation.tools = tools;
    CHECK(agent.render().tokens == second.tokens);
    CHECK(agent.render().warnings == second.warnings);
  }
  agent.conversation.messages.resize(2);
  CHECK(agent.render().tokens == first.tokens);
}

TEST_CASE("a compaction that drops a round and extends a message reads from that message") {
  Session session(GENERATE(from_range(agent_templates())));
  Agent& agent = session.agent;
  session.run_a_command();
  agent.conversation.tools.emplace_back(kFindTool);
  session.run_a_command();
  const Tokens kept = agent.served;
  session.run_a_command();
  const Conversation whole = agent.conversation;
  agent.conversation.messages.resize(whole.messages.size() - 2);
  agent.say(Role::user, "Summarize.");
  CHECK(begins_with(agent.render().tokens, kept));
  const Tokens longest = agent.served;
  agent.reply("A summary.");
  agent.conversation = whole;
  CHECK(begins_with(agent.render().tokens, longest));
}

TEST_CASE("reasoning is switched off and on without a re-read, or the prompt warns") {
  Session session(GENERATE(from_range(agent_templates())));
  Agent& agent = session.agent;
  const bool known = agent.render().syntax.think.known;
  CHECK(agent.reply("One.").reasoning.empty() == !known);
  agent.say(Role::user, "Quickly. <think>");
  agent.conversation.reasoning = Reasoning::off;
  CHECK(agent.is_warm());
  CHECK(agent.render().text.ends_with("<think>\n\n</think>\n\n") == known);
  CHECK(agent.render().syntax.think.switched_off);
  CHECK(agent.reply("Two.") == ParsedReply{"", "Two."});
  agent.say(Role::user, "Slowly.");
  agent.conversation.reasoning = Reasoning::on;
  CHECK(agent.is_warm());
  CHECK(agent.render().syntax.think.start != ThinkSyntax::Start::closed);
  CHECK(warns_of(agent.render(), "has no effect") == !known);
  // These templates reason exactly if they also rewrite earlier turns.
  CHECK(chat::TemplateTraits(session.chat_template, agent_tokenizer()).append_only == !known);
}

}  // namespace
}  // namespace reprise::test
