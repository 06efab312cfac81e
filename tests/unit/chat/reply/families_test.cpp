// The formats of Gemma, gpt-oss, GLM, Glimmer and Mistral: what their models write, soundly or not.
#include "core/chat/reply/parser.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/reply_formats.hpp"
#include "tests/support/written_calls.hpp"

namespace reprise::test {
namespace {

/// Reads markup whole and in random pieces, whose parts must join to the same reply.
ParsedReply read_family_reply(const ReplySyntax& syntax, const std::string& markup,
                              bool cut_off = false) {
  static std::mt19937 random(7);
  const std::string bytes = with_flags(syntax, markup);
  ReplyParser whole({syntax, {save_tool()}, {"gone"}});
  whole.read(bytes);
  whole.finish(cut_off);
  ReplyParser split({syntax, {save_tool()}, {"gone"}});
  ParsedReply joined;
  std::string arguments;
  const auto join = [&](const std::vector<ReplyPart>& parts) {
    for (const ReplyPart& part : parts) {
      if (part.kind == ReplyPart::Kind::reasoning) joined.reasoning += part.text;
      if (part.kind == ReplyPart::Kind::content) joined.content += part.text;
      if (part.kind == ReplyPart::Kind::call_start) arguments.clear();
      if (part.kind == ReplyPart::Kind::call_arguments) arguments += part.text;
      if (part.kind == ReplyPart::Kind::call_end) joined.calls.push_back({.arguments = arguments});
    }
  };
  for (std::string_view rest = bytes; !rest.empty();) {
    const std::string_view piece = rest.substr(0, 1 + random() % 9);
    join(split.read(piece));
    rest.remove_prefix(piece.size());
  }
  join(split.finish(cut_off));
  const ParsedReply reply = whole.reply();
  REQUIRE((split.reply() == reply && reply.reader_fault.empty()));
  REQUIRE((joined.reasoning == reply.reasoning && joined.content == reply.content));
  REQUIRE(std::ranges::equal(joined.calls, reply.calls, {}, &ToolCall::arguments,
                             &ToolCall::arguments));
  return reply;
}

/// As "reasoning|content|name arguments|...".
std::string heard(const char* format, const std::string& markup, bool cut_off = false) {
  const ParsedReply reply = read_family_reply(syntax_named(format), markup, cut_off);
  std::string text = reply.reasoning + "|" + reply.content;
  for (const ToolCall& call : reply.calls) {
    text += "|" + call.name + " " + Arguments::parse(call.arguments).dump();
  }
  return text;
}

TEST_CASE("a family's calls are read back as they were written, and never in part") {
  const ReplySyntax syntax = syntax_named(GENERATE("gemma", "harmony", "glm", "atem", "mistral"));
  const ThinkSyntax& think = syntax.think;
  CallWriter writer(syntax.calls, 11);
  for (int round = 0; round < 100; ++round) {
    const std::string between = syntax.has_headers ? think.after_reasoning : "";
    const std::string thought = writer.chance(2) ? "I go to=x to see." : "";
    const std::string text = writer.chance(2) ? "So." : "";
    std::string markup =
        thought.empty() ? "" : think.before_reasoning + thought + think.after_reasoning;
    if (!text.empty()) markup.append(think.before_text).append(text).append(between);
    std::vector<Arguments> written;
    for (std::size_t left = 1 + writer.below(2); left > 0; --left) {
      markup.append(written.empty() ? "" : between);
      markup += writer.call(written.emplace_back(writer.arguments()));
    }
    CAPTURE(markup);
    const auto meanings = [](const ParsedReply& reply) {
      std::vector<Arguments> found;
      found.reserve(reply.calls.size());
      for (const ToolCall& call : reply.calls) found.push_back(Arguments::parse(call.arguments));
      return found;
    };
    const ParsedReply reply = read_family_reply(syntax, markup);
    REQUIRE((reply.reasoning == thought && reply.content == text && reply.warnings.empty()));
    REQUIRE((meanings(reply) == written));

    std::size_t cut = writer.below(markup.size());
    while ((markup[cut] & 0xC0) == 0x80) --cut;
    const auto kept = meanings(read_family_reply(syntax, markup.substr(0, cut), true));
    REQUIRE(
        (kept.size() <= written.size() && std::equal(kept.begin(), kept.end(), written.begin())));
  }
}

TEST_CASE("Gemma's values are read in each spelling that has one meaning") {
  const auto call = [](const std::string& inside) {
    return heard("gemma", "<|tool_call>call:save{" + inside + "}<tool_call|>");
  };
  CHECK(call("") == "||save {}");
  CHECK(call(R"(path:<|"|>a\n"}<tool_call|><|"|>)") == R"(||save {"path":"a\\n\"}<tool_call|>"})");
  CHECK(call(R"("path": "a,b:\"", 'text':'c', a b:[{k:1},2])") ==
        R"(||save {"path":"a,b:\"","text":"c","a b":[{"k":1},2]})");
  CHECK(call(R"(line:<|"|>5<|"|>,text:7,deep:True)") ==
        R"(||save {"line":5,"text":"7","deep":true})");
  for (const std::string& bad : std::vector<std::string>{"path", "path:word", R"(path:<|"|>open)",
                                                         "line:1,line:2", "a:[}"}) {
    CHECK(call(bad) == "|<|tool_call>call:save{" + bad + "}<tool_call|>");
  }
}

TEST_CASE("Gemma's thought may be empty, unclosed or repeated") {
  CHECK(heard("gemma", "<|channel>thought\n<channel|>Yes.") == "|Yes.");
  CHECK(heard("gemma", "Yes.<channel|>") == "|Yes.");
  CHECK(heard("gemma", "Yes.<|channel>thought<channel|> So.") == "|Yes. So.");
  CHECK(heard("gemma", "Yes.<|channel>other") == "|Yes.<|channel>other");
  CHECK_THAT(heard("gemma", "<|channel>thought\nHm.<|tool_call>call:save{line:1}<tool_call|>"),
             Catch::Matchers::EndsWith(R"(||save {"line":1})"));
}

TEST_CASE("a Harmony call is read whatever its header's order and channel") {
  const std::string header = GENERATE(
      "<|channel|>commentary to=functions.save <|constrain|>json<|message|>",
      "<|channel|>analysis to=functions.save code<|message|>",
      " to=functions.save<|channel|>commentary json<|message|>",
      " to=functions.save<|channel|>analysis<|message|>",
      "<|channel|>commentary to=functions.save<|channel|>commentary<|message|>",
      "<|channel|>commentary to=assistant<|channel|>commentary to=save<|constrain|>json<|message|>",
      "<|channel|>commentary to=functions.save json");
  for (const std::string& end :
       std::vector<std::string>{"<|end|><|start|>assistant", "<|start|>assistant", "<|end|>", ""}) {
    if (end.empty() && !header.starts_with('<')) continue;
    std::string markup = "<|channel|>analysis<|message|>Hm.";
    markup.append(end).append(header).append("{'line': '5',}\n");
    CHECK(heard("harmony", markup) == R"(Hm.||save {"line":5})");
  }
  CHECK(heard("harmony", "<|channel|>commentary to=functions.save<|message|>") == "||save {}");
}

TEST_CASE("a broken Harmony header costs neither the answer nor the reasoning") {
  const std::string next = "<|end|><|start|>assistant";
  const std::string rest =
      "<|channel|>analysis<|message|>Hm." + next + "<|channel|>final<|message|>Yes.";
  CHECK(heard("harmony", "<|channel|>??" + next + rest) == "??\n\nHm.|Yes.");
  CHECK(heard("harmony", "<|channel|>commentary 2?<|message|>So." + next + rest) ==
        "So.\n\nHm.|Yes.");
  CHECK(heard("harmony", "<|channel|>commentary to=assistant" + rest) == "Hm.|Yes.");
  CHECK(heard("harmony", "<|channel|>final <|constrain|>json<|message|>{}") == "|{}");
  CHECK(heard("harmony", "<|channel|>final Yes.") == "|Yes.");
  CHECK(heard("harmony", "<|channel|>commentary<|message|>Yes.") == "|Yes.");
  CHECK(heard("harmony", "{\"a\": 1}") == "|{\"a\": 1}");
  std::string endless;
  while (endless.size() < 1000) endless += "so on ";
  CHECK(heard("harmony", endless) == "|" + endless);
  CHECK(heard("harmony", "<|channel|>analysis<|message|>Hm." + next + "<|channel|>fin", true) ==
        "Hm.|");
}

TEST_CASE("a Harmony preamble is text, and so is a call that fails") {
  const std::string call = "<|channel|>commentary to=functions.";
  CHECK(heard("harmony", "<|channel|>commentary<|message|>So.<|end|><|start|>assistant" + call +
                             "save<|message|>{}") == "|So.|save {}");
  CHECK(heard("harmony", call + "gone<|message|>{}") == "|to=functions.gone {}");
  CHECK(heard("harmony", call + "save<|message|>{} }") == "|to=functions.save {} }");
  CHECK(heard("harmony", "<|channel|>analysis to=python<|message|>1+1") == "|to=python 1+1");
}

TEST_CASE("Glimmer's strings stay strings, and its calls need no reasoning and no end of it") {
  const std::string invoke =
      "<atem:invoke name=\"save\">\n<atem:parameter name=\"text\"> [1]\n</atem:parameter>\n"
      "<atem:parameter name=\"path\">\"5\"</atem:parameter>\n</atem:invoke>\n";
  const std::string body = "<atem:function_calls>\n" + invoke + "</atem:function_calls>";
  const std::string call = R"(|save {"text":" [1]\n","path":"\"5\""})";
  CHECK(heard("atem", " to=save<|message|>" + body) == "|" + call);
  for (const std::string& end :
       std::vector<std::string>{"<|eom|><|start|>assistant ", "<|start|>assistant ", ""}) {
    CHECK(heard("atem", std::string(" to=self<|message|>Hm.")
                            .append(end)
                            .append("to=save<|message|>")
                            .append(body)) == "Hm.|" + call);
  }
  CHECK_THAT(heard("atem", " to=self<|message|>Hm.\n" + body), Catch::Matchers::EndsWith(call));
  CHECK(heard("atem", " to=save<|message|><atem:function_calls>\n" + invoke + invoke +
                          "</atem:function_calls>") == "|" + call + call);
  CHECK(heard("atem", " to=user<|message|>" + body) == "|" + body);
  CHECK(heard("atem", "<|message|>Yes.") == "|Yes.");
  // A message that ends within a call leaves the next one whole.
  const std::string broken = body.substr(0, body.find("[1]") + 2);
  CHECK(heard("atem", " to=save<|message|>" + broken +
                          "<|eom|><|start|>assistant to=save<|message|>" + body) ==
        "|" + broken + call);
}

TEST_CASE("GLM's tags may have white space between them") {
  CHECK(heard("glm",
              "<tool_call>save\n<arg_key>line</arg_key>\n<arg_value>5</arg_value>\n</tool_call>") ==
        R"(||save {"line":5})");
  CHECK(heard("glm", "<tool_call>save</tool_call>") == "||save {}");
}

}  // namespace
}  // namespace reprise::test
