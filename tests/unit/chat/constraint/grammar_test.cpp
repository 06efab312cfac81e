// What no outside validator can judge. tests/e2e/test_grammar.py has one judge the replies.
#include "core/chat/constraint/grammars.hpp"
#include "core/chat/constraint/reply_layout.hpp"
#include "core/chat/constraint/token_index.hpp"
#include "core/lib/base/error.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/constrained.hpp"

namespace reprise::test {
namespace {

using Calls = OutputOptions::Calls;
using grammar::Readings;

constexpr const char* kSchema = R"({"type": "object", "required": ["a", "b"],
  "additionalProperties": {"type": ["string", "array"], "items": {"maxLength": 2}},
  "properties": {"a": {"type": "string", "minLength": 3, "maxLength": 30},
                 "b": {"anyOf": [{"enum": ["longerword", 1]}, {"type": "string", "maxLength": 2}]},
                 "the the": {"type": "string"}, "name": {"type": "string", "pattern": "^[^a]+é"}}})";

bool follow(Readings& readings, std::string_view text) {
  Readings next;
  return std::ranges::all_of(text, [&](char byte) {
    const bool taken = next.advance(readings, byte);
    std::swap(next, readings);
    return taken;
  });
}

/// The slow and obvious way: all of the token's bytes are tried.
bool is_allowed(const Tokenizer& tokenizer, Readings readings, Token token) {
  if (token == kEndToken) return std::ranges::any_of(readings, &grammar::Reading::may_end);
  if (token == kSilentToken) return std::ranges::any_of(readings, &grammar::Reading::is_free);
  return follow(readings, tokenizer.piece(token));
}

TEST_CASE("short cuts and remembered masks allow exactly the tokens whose bytes are allowed") {
  const std::string format = GENERATE("hermes", "xml", "llama");
  const Calls calls = GENERATE(Calls::automatic, Calls::required, Calls::none);
  const auto tokenizer = seam_tokenizer(true);
  const Grammars grammars(tokenizer, {kEndToken});
  ReplySyntax syntax = syntax_named(format);
  syntax.think.known = true;
  const OutputOptions output_options{.tools = {{"f", kSchema, true}}, .calls = calls};
  const auto automaton =
      grammar::lay_out_reply(grammar::plan_reply(output_options, syntax), syntax);
  Walker walker(*tokenizer, kEndToken, 1);

  for (int steps = calls == Calls::required ? 400 : 60; steps > 0;) {
    const auto constraint = grammars.constrain(output_options, syntax).constraint;
    Readings readings(grammar::Reading{automaton->start});
    std::string text;
    for (Token token = 0; token != kEndToken && --steps > 0; constraint->accept(token)) {
      const auto mask = constraint->allowed();
      for (Token next = 0; next < Token(tokenizer->size()); ++next) {
        if (has_token(mask, next) == is_allowed(*tokenizer, readings, next)) continue;
        FAIL(format << ": token " << next << " after " << text);
      }
      token = walker.draw(mask);
      REQUIRE(token >= 0);
      if (tokenizer->is_control(token)) continue;
      text += tokenizer->piece(token);
      // In Markdown code the constraint follows the parser, which the automaton alone cannot.
      ReplyParser parser(parsing_for(output_options, syntax));
      const auto enters_code = [&](const char byte) {
        return parser.read({&byte, 1}), parser.in_code();
      };
      if (calls != Calls::required && std::ranges::any_of(text, enters_code)) break;
      REQUIRE(follow(readings, tokenizer->piece(token)));
    }
  }
}

TEST_CASE("reasoning is ended after its budget, with the tokenizer's own tokens") {
  const auto tokenizer = seam_tokenizer(GENERATE(false, true));
  const std::uint32_t budget = GENERATE(0, 1, 7);
  const bool inside = GENERATE(false, true);
  const std::string schema = GENERATE("", R"({"const": 7})");
  ReplySyntax syntax;
  syntax.think.known = true;
  if (inside) syntax.think.start = ThinkSyntax::Start::inside;
  const auto constraint =
      Grammars(tokenizer, {kEndToken})
          .constrain({.answer_schema = schema, .reasoning_budget = budget}, syntax)
          .constraint;
  std::vector<Token> before = tokenizer->encode({inside ? "" : "<think>"});
  before.insert(before.end(), budget, 'x');
  for (const Token token : before) {
    REQUIRE(has_token(constraint->allowed(), token));
    constraint->accept(token);
  }
  for (const Token token : tokenizer->encode({"\n</think>\n\n"})) {
    grammar::Mask only((tokenizer->size() + 63) / 64);
    grammar::allow(only, token);
    REQUIRE(std::ranges::equal(constraint->allowed(), only));
    constraint->accept(token);
  }
  CHECK(has_token(constraint->allowed(), '7'));
  CHECK(has_token(constraint->allowed(), 'x') == schema.empty());
}

TEST_CASE("a budget leaves alone a reply that does not reason, or stops in time") {
  const auto tokenizer = seam_tokenizer(true);
  const std::string text =
      GENERATE("a long answer, <think> and more", "<think>a</think>a long answer");
  const auto constraint =
      Grammars(tokenizer, {kEndToken}).constrain({.reasoning_budget = 3}, {}).constraint;
  for (const Token token : tokenizer->encode({text})) {
    REQUIRE(constraint->allowed().empty());
    constraint->accept(token);
  }
}

TEST_CASE("a constraint starts after the reply start, which must fit it") {
  const Grammars grammars(seam_tokenizer(true), {kEndToken});
  OutputOptions output_options{.answer_schema = R"({"const": [7]})", .reply_start = "["};
  const auto constraint = grammars.constrain(output_options, {}).constraint;
  CHECK((has_token(constraint->allowed(), '7') && !has_token(constraint->allowed(), '[')));
  output_options.reply_start = "Sure:";
  CHECK_THROWS_WITH(grammars.constrain(output_options, {}), ContainsSubstring("to be continued"));
}

TEST_CASE("an unquoted answer is the string itself") {
  const Grammars grammars(seam_tokenizer(true), {kEndToken});
  const OutputOptions output_options{.answer_schema = R"({"enum": ["a\"", "ab"]})",
                                     .unquoted_answer = true};
  const auto constraint = grammars.constrain(output_options, {}).constraint;
  CHECK((!has_token(constraint->allowed(), '"') && !has_token(constraint->allowed(), kEndToken)));
  constraint->accept('a');
  CHECK((has_token(constraint->allowed(), '"') && !has_token(constraint->allowed(), kEndToken)));
  constraint->accept('b');
  CHECK((!has_token(constraint->allowed(), '"') && has_token(constraint->allowed(), kEndToken)));
}

TEST_CASE("wishes that rule nothing out need no constraint, and read no schema") {
  const Grammars grammars(seam_tokenizer(true), {kEndToken});
  CHECK(!grammars.constrain({}, {}).constraint);
  CHECK(!grammars.constrain({}, {{}, {.known = true, .switched_off = true}}).constraint);
  CHECK(!grammars.constrain({.calls = Calls::none, .one_call = true}, syntax_named("hermes"))
             .constraint);
  CHECK(!grammars.constrain({.tools = {{"f", "not JSON"}}}, syntax_named("hermes")).constraint);
  CHECK(!grammars.constrain({.reasoning_budget = 5}, {{}, {.start = ThinkSyntax::Start::closed}})
             .constraint);
}

TEST_CASE("calls in an unknown format cannot be forced") {
  const Grammars grammars(seam_tokenizer(true), {kEndToken});
  const ReplySyntax syntax;
  OutputOptions output_options{.tools = {{"f", "{}", true}}};
  CHECK(!grammars.constrain(output_options, syntax).constraint);
  output_options.calls = Calls::required;
  CHECK_THROWS_AS(grammars.constrain(output_options, syntax), Error);
}

TEST_CASE("the index of a vocabulary keeps to its bound") {
  const auto tokenizer = seam_tokenizer(true);
  const grammar::TokenIndex index(tokenizer, {kEndToken});
  const auto bytes = [](const auto& list) { return list.capacity() * sizeof(list.front()); };
  std::size_t held =
      bytes(index.everything) + bytes(index.silent) + bytes(index.visible) + bytes(index.by_length);
  for (const auto& split : index.splits) held += bytes(split.plain) + bytes(split.doubtful);
  CHECK(held <= Grammars::memory_bound(*tokenizer));
}

}  // namespace
}  // namespace reprise::test
