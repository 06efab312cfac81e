// The grammar admits every well-formed call that the parser reads, whatever has set it off.
#include "core/chat/constraint/grammars.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/constrained.hpp"
#include "tests/support/written_calls.hpp"

namespace reprise::test {
namespace {

/// Whether it may be a whole reply, with a token for each byte.
bool admits(const Grammars& grammars, const OutputOptions& output_options,
            const ReplySyntax& syntax, std::string_view text) {
  const auto constraint = grammars.constrain(output_options, syntax).constraint;
  REQUIRE(constraint);
  for (const unsigned char byte : text) {
    if (!has_token(constraint->allowed(), byte)) return false;
    constraint->accept(byte);
  }
  return has_token(constraint->allowed(), kEndToken);
}

/// Each of these brings a grammar about. The first three hold no call to its schema.
std::vector<OutputOptions> switches() {
  const OutputOptions::Tool save{"save", kSaveSchema};
  return {{.tools = {save}, .one_call = true},
          {.tools = {save}, .withdrawn = {"gone"}},
          {.tools = {save, {"other", "{}", true}}},
          {.tools = {{"save", kSaveSchema, true}}},
          {.tools = {save}, .calls = OutputOptions::Calls::required},
          {.answer_schema = R"({"type": "integer"})", .tools = {save}}};
}

TEST_CASE("every well-formed call is admitted") {
  const Grammars grammars(seam_tokenizer(false), {kEndToken});
  const ReplySyntax syntax = syntax_named(GENERATE("hermes", "xml", "llama"));
  CallWriter writer(syntax.calls, 6);
  const std::vector<OutputOptions> all = switches();
  for (std::size_t round = 0; round < 90; ++round) {
    const std::string call = writer.marked(writer.body(writer.arguments()));
    CAPTURE(call, round % all.size());
    REQUIRE(admits(grammars, all[round % all.size()], syntax, call));
  }
}

TEST_CASE("where no schema holds a call, it may be as loose as the parser allows") {
  const Grammars grammars(seam_tokenizer(false), {kEndToken});
  const ReplySyntax syntax = syntax_named(GENERATE("hermes", "xml", "llama"));
  CallWriter writer(syntax.calls, 7);
  for (std::size_t round = 0; round < 30; ++round) {
    const std::string call = writer.marked(writer.body(writer.arguments(), true));
    CAPTURE(call, round % 3);
    REQUIRE(admits(grammars, switches()[round % 3], syntax, call));
  }
}

TEST_CASE("under a schema, an XML value ends exactly where the parser ends it") {
  const Grammars grammars(seam_tokenizer(false), {kEndToken});
  const ReplySyntax syntax = syntax_named("xml");
  const auto admits_values = [&](const std::string& values) {
    return admits(grammars, switches()[4], syntax,
                  "<tool_call>\n<function=save>\n<parameter=path>\n" + values + "</tool_call>");
  };
  CHECK(admits_values("a\n<parameter=text>\nb\n</function>\n"));
  CHECK(admits_values(
      "a</parameter><parameter=text>b</text>\n<parameter=deep>\nTrue\n</parameter>\n"));
  CHECK(admits_values("a\n<parameter=text>\n<parameter=line>\n\n</parameter>\n</function>\n"));
  CHECK(
      admits_values("a\n<parameter=text>\nb\n<parameter=globs>\n['\"', 'it\\'s']\n</function>\n"));
  CHECK_FALSE(admits_values("a\n</parameter>\n</function>\n<parameter=text>\nb\n</function>\n"));
  CHECK_FALSE(
      admits_values("a\n<parameter=line>\nb\n</parameter>\n<parameter=text>\n</function>\n"));
}

TEST_CASE("text about calls is not made into one") {
  const Grammars grammars(seam_tokenizer(false), {kEndToken});
  const ReplySyntax syntax = syntax_named(GENERATE("hermes", "xml"));
  const std::string shown = CallWriter(syntax.calls, 1).marked("<function=f> {\"name\": \"f\"}");
  for (const std::string& text :
       {std::string("Use <tool_call> tags."), "```\n" + shown + "\n```"}) {
    CAPTURE(text);
    CHECK(admits(grammars, switches()[3], syntax, text));
  }
}

}  // namespace
}  // namespace reprise::test
