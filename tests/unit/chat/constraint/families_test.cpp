// The grammar and the parser agree on the formats of Gemma, gpt-oss, GLM, Glimmer and Mistral.
#include "core/chat/constraint/grammars.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/constrained.hpp"
#include "tests/support/written_calls.hpp"

namespace reprise::test {
namespace {

struct FamilyRig {
  explicit FamilyRig(const char* format) : syntax(syntax_named(format)) {
    for (ExactToken& token : syntax.exact_tokens) {
      token.id = tokenizer->encode({token.spelling}).front();
      syntax.marker_tokens.push_back(token.id);
    }
    grammars.emplace(tokenizer, std::vector{kEndToken}, syntax.marker_tokens, syntax.exact_tokens);
  }

  bool admits(const OutputOptions& options, const std::string& markup) const {
    const auto constraint = grammars->constrain(options, syntax).constraint;
    for (const Token token : tokenizer->encode({markup})) {
      if (!has_token(constraint->allowed(), token)) return false;
      constraint->accept(token);
    }
    return has_token(constraint->allowed(), kEndToken);
  }

  /// A walker seldom hits on long markers, so it is led to them. Nothing if it does not end.
  std::optional<ParsedReply> walk(const OutputOptions& options, Walker& walker) const {
    const CallSyntax& calls = syntax.calls;
    const std::array<std::string, 3> leads = {calls.quote, syntax.think.after_reasoning,
                                              calls.after_value + calls.after_arguments};
    const auto constraint = grammars->constrain(options, syntax).constraint;
    ReplyParser parser(parsing_for(options, syntax));
    std::vector<Token> lead;
    std::string text;
    for (std::size_t count = 0; count < 400; ++count) {
      if (lead.empty() && count % 7 == 6) lead = tokenizer->encode({leads.at(count / 7 % 3)});
      const auto mask = constraint->allowed();
      if (!lead.empty() && !has_token(mask, lead.front())) lead.clear();
      const Token token = lead.empty() ? walker.draw(mask) : lead.front();
      if (!lead.empty()) lead.erase(lead.begin());
      CAPTURE(text);
      REQUIRE(token >= 0);
      if (token == kEndToken) {
        parser.finish(false);
        return parser.reply();
      }
      // The engine mends this byte, which to a parser is a flag.
      const std::string_view shown =
          token == 0xFF ? "?" : tokenizer->shown(token, syntax.marker_tokens);
      text += shown;
      parser.read(shown, {{TokenInText{token}}});
      constraint->accept(token);
    }
    return {};
  }

  ReplySyntax syntax;
  std::shared_ptr<const Tokenizer> tokenizer = seam_tokenizer(true, syntax.exact_tokens);
  std::optional<Grammars> grammars;
};

TEST_CASE("whatever a family's grammar forces is read as calls that meet their schema") {
  const FamilyRig rig(GENERATE("gemma", "harmony", "glm", "atem", "mistral"));
  const std::string schema = R"({"type": "object", "required": ["a"], "properties": {
    "a": {"type": "string", "maxLength": 12}, "ab": {"enum": ["x\"\n", 7]},
    "name": {"type": "array", "maxItems": 2, "items": {"properties": {"é": {"type": "null"}}}}}})";
  const OutputOptions options{.tools = {{"f", schema, true}, {"fo", schema, true}},
                              .calls = OutputOptions::Calls::required};
  Walker walker(*rig.tokenizer, kEndToken, 3);
  int ended = 0;
  for (int round = 0; round < 6; ++round) {
    const auto reply = rig.walk(options, walker);
    if (!reply) continue;
    ++ended;
    CAPTURE(rig.syntax.format.name, reply->breach, reply->warnings, reply->content,
            reply->reader_fault);
    REQUIRE((!reply->calls.empty() && reply->content.empty() && reply->breach.empty() &&
             reply->reader_fault.empty()));
  }
  CHECK(ended >= 3);
}

TEST_CASE("a family's grammar admits its sound calls, and no others") {
  const FamilyRig rig(GENERATE("gemma", "harmony", "glm", "atem", "mistral"));
  const ThinkSyntax& think = rig.syntax.think;
  const std::string thought =
      think.known ? think.before_reasoning + "Hm." + think.after_reasoning : "";
  const std::string between = rig.syntax.has_headers ? think.after_reasoning : "";
  const std::string preface = thought + think.before_text + "So." + between;
  const OutputOptions strict{.tools = {{"save", kSaveSchema, true}}};
  const OutputOptions forced{.tools = strict.tools, .calls = OutputOptions::Calls::required};
  const OutputOptions barred{.tools = strict.tools, .calls = OutputOptions::Calls::none};
  const OutputOptions other{.tools = {{"sav", kSaveSchema}}, .withdrawn = {"save"}};
  CallWriter writer(rig.syntax.calls, 2);
  for (int round = 0; round < 2; ++round) {
    Arguments arguments = writer.arguments();
    const std::string call = writer.call(arguments);
    CAPTURE(call);
    CHECK(rig.admits(strict, preface + call));
    CHECK(rig.admits(forced, thought + call));
    CHECK(rig.admits(forced, std::string(call).append(between).append(call)) ==
          rig.syntax.calls.parallel);
    CHECK_FALSE(rig.admits(barred, preface + call));
    CHECK_FALSE(rig.admits(other, preface + call));
    arguments["line"] = 0.5;
    CHECK_FALSE(rig.admits(strict, preface + writer.call(arguments)));
  }
  CHECK(rig.admits(barred, thought + think.before_text + "No."));
  CHECK_FALSE(rig.admits(forced, thought + think.before_text + "No."));
}

TEST_CASE("no other Harmony header gets a call past the grammar") {
  const FamilyRig rig("harmony");
  const OutputOptions strict{.tools = {{"save", kSaveSchema, true}}};
  for (const std::string& before :
       std::vector<std::string>{"", "<|channel|>analysis<|message|>Hm.",
                                "<|channel|>final<|message|>So.<|start|>assistant"}) {
    CHECK_FALSE(rig.admits(strict, before + "<|channel|>analysis to=functions.save<|message|>{}"));
    CHECK_FALSE(
        rig.admits(strict, before + " to=functions.save<|channel|>commentary<|message|>{}"));
  }
}

TEST_CASE("a key that cannot be bare is refused by name") {
  const OutputOptions options{.tools = {{"f", R"({"properties": {"a:b": {}}})", true}}};
  CHECK_THROWS_WITH(FamilyRig("gemma").admits(options, ""), ContainsSubstring("\"a:b\""));
}

}  // namespace
}  // namespace reprise::test
