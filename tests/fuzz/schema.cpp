// A JSON Schema, for the answer or for a forced call, and then a random reply that it allows.
#include "core/chat/constraint/grammars.hpp"
#include "core/chat/reply/parser.hpp"
#include "tests/fuzz/samples.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/constrained.hpp"

namespace reprise::test {
namespace {

constexpr std::size_t kAnswer = kCallFormats.size();
constexpr int kMaxReplyTokens = 100;

/// What masks cannot enforce is judged then, so the answer need not be found good.
void judge_answer(const OutputOptions& output_options, const ReplySyntax& syntax,
                  const std::string& text) {
  ReplyParser::Options options = parsing_for(output_options, syntax);
  options.strict_answer = true;
  ReplyParser parser(std::move(options));
  parser.read(text);
  parser.finish(false);
  expect(!parser.reply().content.empty(), "an answer is content");
}

void expect_a_call(const ReplySyntax& syntax, const std::string& text) {
  ReplyParser parser({syntax, {R"({"function":{"name":"f"}})"}});
  parser.read(text);
  parser.finish(false);
  expect(parser.reply().calls.size() == 1 && parser.reply().content.empty(),
         "the parser takes every call that the constraint allows");
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs;
  for (const std::string& schema : std::vector<std::string>{
           kToolSchema,
           R"({"$defs":{"a":{"enum":[1.5,"é\n",[null],{"k":true}]}},"required":["a"],)"
           R"("additionalProperties":false,"properties":{"a":{"$ref":"#/$defs/a"}}})",
           R"({"required":["a"],"properties":{"a":{"allOf":[{"minimum":-0.25,"type":"number"},)"
           R"({"exclusiveMaximum":1e3}]},"b":{"oneOf":[{"const":"x"},{"minLength":2}]}}})",
           R"({"required":["a"],"properties":{"a":{"prefixItems":[true,{"type":"boolean"}],)"
           R"("minItems":1,"maxItems":3,"anyOf":[{"type":"array"},{"pattern":"x"}]}}})",
           R"({"$id":"urn:s","$defs":{"d":{"$anchor":"d","type":"string","format":"date"}},)"
           R"("required":["a","b","c"],"properties":{"a":{"$ref":"#d"},"b":{"type":"number",)"
           R"("multipleOf":0.25,"maximum":9},"c":{"type":"string","maxLength":5,)"
           R"x("pattern":"^(?=.*\\d)[é\"\\w]{2,}$"}}})x",
           R"({"properties":{"a":{"uniqueItems":true,"contains":{"not":{"const":1}}}},)"
           R"("if":{"minProperties":1},"then":{"dependentRequired":{"a":["b"]}},)"
           R"("patternProperties":{"^b":{"type":"null"}},"unevaluatedProperties":false})"}) {
    for (std::size_t use = 0; use <= kAnswer; ++use) inputs.push_back(with_choice(use, schema));
  }
  return inputs;
}

void fuzz(std::string_view input) {
  static const auto tokenizer = seam_tokenizer(true);
  static const Grammars grammars(tokenizer, {kEndToken});
  const std::size_t use = take_choice(input, kAnswer + 1);
  if (input.empty()) return;
  const ReplySyntax syntax = syntax_named(kCallFormats[use % kAnswer]);
  const OutputOptions output_options =
      use == kAnswer ? OutputOptions{std::string(input)}
                     : OutputOptions{.tools = {{"f", std::string(input), true}},
                                     .calls = OutputOptions::Calls::named,
                                     .named = "f"};
  const auto constraint = grammars.constrain(output_options, syntax).constraint;
  Walker walker(*tokenizer, kEndToken, std::hash<std::string_view>()(input));
  std::string text;
  for (int count = 0; count < kMaxReplyTokens; ++count) {
    const Token token = walker.draw(constraint->allowed());
    expect(token >= 0, "no reply has a dead end");
    if (token == kEndToken)
      return use == kAnswer ? judge_answer(output_options, syntax, text)
                            : expect_a_call(syntax, text);
    constraint->accept(token);
    text += tokenizer->piece(token);
  }
}

}  // namespace reprise::test
