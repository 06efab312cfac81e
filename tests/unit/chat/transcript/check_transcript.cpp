// check_transcript TEMPLATE VOCABULARY CONTROL...: plays random conversations, for the Python
// tests.
//
// VOCABULARY is a model, or "-" for a tiny one with these control tokens. The template must never
// write the first of them. Prints the "syntax", and rehearsal.hpp's "counts" and "examples".
#include <iostream>
#include <nlohmann/json.hpp>

#include "core/chat/template/probes.hpp"
#include "core/chat/template/reply_syntax.hpp"
#include "core/chat/template/template_traits.hpp"
#include "core/lib/base/file.hpp"
#include "core/lib/base/json.hpp"
#include "tests/support/reply_formats.hpp"
#include "tests/unit/chat/transcript/any_order.hpp"

namespace reprise::test {
namespace {

Json describe(const PromptBuilder& prompt_builder, bool append_only = false) {
  try {
    const ReplySyntax syntax = prompt_builder.render({{probe::question()}, {probe::kTool}}).syntax;
    const ThinkSyntax& think = syntax.think;
    const std::array starts = {"undecided", "inside", "closed"};
    return {{"calls", syntax.format.name},
            {"parallel", syntax.calls.parallel},
            {"think", think.known ? starts.at(static_cast<std::size_t>(think.start)) : ""},
            {"switch", think.switch_variable},
            {"append_only", append_only}};
  } catch (const Error&) {
    return {};
  }
}

/// Whatever a client was given must be taken back, if the template takes a plain reply at all.
void check_replies_as_history(const PromptBuilder& prompt_builder, Findings& findings) {
  const auto refusal = [&](const Message& reply) -> std::string {
    Conversation conversation{{probe::question(), reply}, {probe::kTool}};
    for (const ToolCall& call : reply.tool_calls) {
      conversation.messages.push_back({Role::tool, "Words", "", {}, call.id, call.name});
    }
    if (reply.tool_calls.empty()) conversation.messages.push_back(probe::question());
    try {
      prompt_builder.render(conversation);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  };
  if (describe(prompt_builder).is_null() || !refusal({Role::assistant, "Words"}).empty()) return;
  std::vector<Message> replies = {{Role::assistant},
                                  {Role::assistant, "", "Cut off"},
                                  {Role::assistant, "<think>a</think></think><tool_call>{"}};
  if (prompt_builder.render({{probe::question()}, {probe::kTool}}).syntax.reads_calls()) {
    replies.push_back(probe::calls(2, "Words"));
    for (const char* arguments : {"", "{}", R"({"place": "cut)", R"({"a": [null, {"b": 1.5}]})"}) {
      replies.push_back(probe::calls(1, "Words"));
      replies.back().tool_calls[0].arguments = arguments;
    }
  }
  for (const Message& reply : replies) {
    const std::string error = refusal(reply);
    findings.expect(error.empty(), "replies are history", error);
  }
}

}  // namespace
}  // namespace reprise::test

int main(int argc, char** argv) try {
  using namespace reprise;
  if (argc < 4) throw Error("usage: check_transcript TEMPLATE VOCABULARY CONTROL...");
  const auto tokenizer =
      argv[2] == std::string_view("-")
          ? test::make_shared_tokenizer(test::history_vocabulary({argv + 3, argv + argc}))
          : test::load_text_assets(open_checkpoint(argv[2])).tokenizer;
  ChatTemplate chat_template(read_text_file(argv[1], 1 << 20), argv[1],
                             {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
  chat::choose_reply_format(chat_template, *tokenizer, test::shipped_formats());
  PromptBuilder prompt_builder(chat_template, *tokenizer, {});
  const PromptBuilder plain(chat_template, *tokenizer, {PromptBuilder::Mode::as_template});
  const chat::TemplateTraits traits(chat_template, *tokenizer);
  test::Findings findings;
  test::Rehearsal rehearsal(chat_template, *tokenizer, argv[3], findings);
  for (unsigned seed = 0; seed < 24; ++seed) rehearsal.play(prompt_builder, plain, seed);
  test::check_replies_as_history(prompt_builder, findings);
  for (unsigned seed = 0; seed < 60; ++seed) test::check_any_order(prompt_builder, seed, findings);
  std::cout << dump_json({{"syntax", test::describe(prompt_builder, traits.append_only)},
                          {"counts", findings.counts},
                          {"examples", findings.examples}});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
