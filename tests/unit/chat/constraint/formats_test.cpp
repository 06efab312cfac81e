// Formats that no shipped plugin has, as tables over the shared readers: what the grammar lets a
// model write, the parser reads.
#include <nlohmann/json.hpp>

#include "core/chat/constraint/grammars.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/constrained.hpp"

namespace reprise::test {
namespace {

class TableFormat : public sdk::ReplyFormat {
 public:
  explicit TableFormat(sdk::ReplySyntax syntax) : syntax_(std::move(syntax)) {}
  sdk::Manifest manifest() const override { return {"table", "1", ""}; }
  sdk::ReplySyntax describe(sdk::Host, const sdk::ReplyTrials&) const override { return syntax_; }

 private:
  sdk::ReplySyntax syntax_;
};

/// The seam tokenizer has <tool_call> and </tool_call> as tokens, and spells the rest in bytes.
const std::vector<sdk::CallSyntax>& tables() {
  static const std::vector<sdk::CallSyntax> all = {
      // As Mistral's.
      {.body = REPRISE_CALL_NAME_THEN_JSON,
       .open = "<tool_call>",
       .before_name = "<tool_call>",
       .after_name = "</tool_call>"},
      // As DeepSeek's.
      {.body = REPRISE_CALL_NAME_THEN_JSON,
       .open = "<tool_call>",
       .close = "</tool_call>",
       .before_name = "<tool_call>function|",
       .after_name = "\n```json\n",
       .after_arguments = "\n```</tool_call>"},
      // As GLM's.
      {.body = REPRISE_CALL_TAGGED,
       .open = "<tool_call>",
       .close = "</tool_call>",
       .before_name = "<tool_call>",
       .before_key = "<arg_key>",
       .after_key = "</arg_key><arg_value>",
       .after_value = "</arg_value>",
       .after_arguments = "</tool_call>"},
      // With attributes, and tags that the index has no short cut for.
      {.body = REPRISE_CALL_TAGGED,
       .open = "<tool_call>",
       .close = "</tool_call>",
       .before_name = "<tool_call><invoke name=\"",
       .after_name = "\">",
       .before_key = "<arg name=\"",
       .after_key = "\">",
       .after_value = "</arg>",
       .after_arguments = "</invoke></tool_call>"},
      {.body = REPRISE_CALL_JSON_OBJECT,
       .open = "<tool_call>",
       .before_name = "<tool_call>{\"tool\": \"",
       .after_name = "\", \"with\": ",
       .after_arguments = "}"}};
  return all;
}

/// Lets a model write to a parser through its constraint.
struct TableRig {
  TableRig(const sdk::CallSyntax& calls, bool exact)
      : format({.calls = calls}), syntax(reply::describe(handle_of(format), {}).syntax) {
    for (const char* marker : {"<tool_call>", "</tool_call>"}) {
      if (exact) syntax.exact_tokens.push_back({tokenizer->encode({marker}).front(), marker});
    }
  }

  ParsedReply parse(const OutputOptions& options, const std::vector<Token>& tokens) const {
    ReplyParser parser(parsing_for(options, syntax));
    for (const Token token : tokens) parser.read(tokenizer->shown(token), {{TokenInText{token}}});
    parser.finish(false);
    return parser.reply();
  }

  std::shared_ptr<Constraint> constrain(const OutputOptions& options) const {
    return Grammars(tokenizer, {kEndToken}, {}, syntax.exact_tokens)
        .constrain(options, syntax)
        .constraint;
  }

  bool admits(const OutputOptions& options, const std::vector<Token>& tokens) const {
    const auto constraint = constrain(options);
    for (const Token token : tokens) {
      if (!has_token(constraint->allowed(), token)) return false;
      constraint->accept(token);
    }
    return has_token(constraint->allowed(), kEndToken);
  }

  std::string call(const std::string& name, const std::string& value) const {
    const CallSyntax& it = syntax.calls;
    const std::string arguments = it.tags
                                      ? it.before_key + "a" + it.after_key + value + it.after_value
                                      : R"({"a": ")" + value + "\"}";
    return it.before_name + name + it.after_name + arguments + it.after_arguments;
  }

  std::shared_ptr<const Tokenizer> tokenizer = seam_tokenizer(true);
  TableFormat format;
  ReplySyntax syntax;
};

constexpr const char* kTableSchema = R"({"type": "object", "required": ["a"], "properties": {
  "a": {"type": "string", "maxLength": 12}, "ab": {"type": "integer"}, "name": {"type": "array", "maxItems": 2}}})";

TEST_CASE("whatever a table's grammar forces is read as calls that meet their schema") {
  const TableRig rig(tables()[GENERATE(range<std::size_t>(0, tables().size()))],
                     GENERATE(false, true));
  const OutputOptions options{.tools = {{"f", kTableSchema, true}, {"fo", kTableSchema, true}},
                              .calls = OutputOptions::Calls::required};
  Walker walker(*rig.tokenizer, kEndToken, 3);
  int ended = 0;
  for (int round = 0; round < 8; ++round) {
    const auto constraint = rig.constrain(options);
    std::vector<Token> tokens;
    std::string text;
    // A walker seldom hits on the long tags that end a value, so it is led to them.
    const std::string ending = rig.syntax.calls.after_value + rig.syntax.calls.after_arguments;
    std::vector<Token> lead;
    while (tokens.size() < 400 && (tokens.empty() || tokens.back() != kEndToken)) {
      if (lead.empty() && tokens.size() % 30 == 29) lead = rig.tokenizer->encode({ending});
      const auto mask = constraint->allowed();
      if (!lead.empty() && !has_token(mask, lead.front())) lead.clear();
      tokens.push_back(lead.empty() ? walker.draw(mask) : lead.front());
      if (!lead.empty()) lead.erase(lead.begin());
      CAPTURE(text);
      REQUIRE(tokens.back() >= 0);
      text += rig.tokenizer->piece(tokens.back());
      constraint->accept(tokens.back());
    }
    if (tokens.back() != kEndToken) continue;
    ++ended;
    const ParsedReply reply = rig.parse(options, tokens);
    CAPTURE(text, reply.breach, reply.warnings, reply.content);
    REQUIRE((!reply.calls.empty() && reply.content.empty() && reply.breach.empty() &&
             reply.reader_fault.empty()));
  }
  CHECK(ended >= 4);
}

TEST_CASE("a table's calls are read and admitted, and only for the tools that may be called") {
  const TableRig rig(tables()[GENERATE(range<std::size_t>(0, tables().size()))],
                     GENERATE(false, true));
  const OutputOptions options{.tools = {{"f", kTableSchema, true}, {"fo", kTableSchema}}};
  const auto tokens = [&](const std::string& text) { return rig.tokenizer->encode({text}); };
  const std::string text = "So " + rig.call("f", "x}y") + rig.call("fo", "z");
  CAPTURE(text);
  CHECK(rig.parse(options, tokens(text)) ==
        ParsedReply{"", "So", {{"", "f", R"({"a": "x}y"})"}, {"", "fo", R"({"a": "z"})"}}});
  CHECK(rig.admits(options, tokens(text)));
  CHECK_FALSE(rig.admits(options, tokens(rig.call("fox", "x"))));
  CHECK_FALSE(rig.admits(options, tokens(rig.call("f", "far too long a value"))));
  CHECK_FALSE(
      rig.admits({.tools = options.tools, .calls = OutputOptions::Calls::none}, tokens(text)));
}

TEST_CASE("an exact token's spelling is text to the parser and to the grammar") {
  const TableRig rig(tables()[GENERATE(range<std::size_t>(0, tables().size()))], true);
  OutputOptions options{.tools = {{"f", kTableSchema, true}}};
  const std::string text = rig.call("f", "x");
  std::vector<Token> bytes(text.begin(), text.end());
  CHECK(rig.parse(options, bytes) == ParsedReply{"", text});
  options.calls = OutputOptions::Calls::none;
  CHECK(rig.admits(options, bytes));
  options.calls = OutputOptions::Calls::required;
  CHECK_FALSE(rig.admits(options, bytes));
  CHECK_FALSE(has_token(rig.constrain(options)->allowed(), 0xFF));

  // Within a string, the token itself is text.
  options = {.tools = {{"f", kTableSchema}}};
  const auto reply = rig.parse(options, rig.tokenizer->encode({rig.call("f", "<tool_call>")}));
  CHECK(reply.calls == std::vector<ToolCall>{{"", "f", R"({"a": "<tool_call>"})"}});
}

TEST_CASE("a description that the host cannot use is refused, with the reason") {
  const auto refusal = [](const std::function<void(sdk::ReplySyntax&)>& spoil) {
    sdk::ReplySyntax syntax{.calls = tables()[2]};
    spoil(syntax);
    return reply::describe(handle_of(TableFormat(syntax)), {}).fit;
  };
  CHECK_THROWS_WITH(refusal([](auto& it) { it.calls.reset(); }),
                    ContainsSubstring("table cannot be used: it has neither"));
  CHECK_THROWS_WITH(refusal([](auto& it) { it.calls->body = 99; }), ContainsSubstring("`body`"));
  CHECK_THROWS_WITH(refusal([](auto& it) { it.calls->open = "["; }), ContainsSubstring("`open`"));
  CHECK_THROWS_WITH(refusal([](auto& it) { it.calls->close = ""; }), ContainsSubstring("`close`"));
  CHECK_THROWS_WITH(refusal([](auto& it) { it.calls->after_key = "\n"; }),
                    ContainsSubstring("`after_key`"));
  CHECK_THROWS_WITH(refusal([](auto& it) { it.calls->after_key = "\xFF"; }),
                    ContainsSubstring("UTF-8"));
  CHECK_THROWS_WITH(refusal([](auto& it) { it.before_reasoning = "<a>"; }),
                    ContainsSubstring("both"));
  CHECK_THROWS_WITH(refusal([](auto& it) {
                      it.tokens = {"<a", "<a>"};
                    }),
                    ContainsSubstring("starts another"));
}

TEST_CASE("what a shorter description lacks is empty") {
  reprise_call_syntax calls{
      .size = offsetof(reprise_call_syntax, most_calls), .open = "<a>", .most_calls = 1};
  const reprise_reply_syntax given{.size = offsetof(reprise_reply_syntax, reasoning_key),
                                   .calls = &calls,
                                   .effort_variable = "depth",
                                   .reasoning_key = "unseen"};
  const sdk::ReplySyntax read = sdk::import_reply_syntax(given);
  CHECK((read.effort_variable == "depth" && read.reasoning_key.empty()));
  CHECK((read.calls->open == "<a>" && read.calls->most_calls == 0));
}

}  // namespace
}  // namespace reprise::test
