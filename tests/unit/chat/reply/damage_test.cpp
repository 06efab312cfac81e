// Calls that are written, damaged and split anywhere come back equal, or are not called good.
#include "core/chat/reply/parser.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/constrained.hpp"
#include "tests/support/written_calls.hpp"

namespace reprise::test {
namespace {

constexpr int kRounds = 150;

class DamageTrial {
 public:
  explicit DamageTrial(const char* format)
      : syntax(syntax_named(format)), writer(syntax.calls, 5) {}

  ParsedReply read(std::string_view text, bool cut_off = false) {
    ReplyParser whole({syntax, {save_tool()}});
    whole.read(text);
    whole.finish(cut_off);
    ReplyParser split({syntax, {save_tool()}});
    while (!text.empty()) {
      const std::string_view piece = text.substr(0, 1 + writer.below(9));
      split.read(piece);
      text.remove_prefix(piece.size());
    }
    split.finish(cut_off);
    REQUIRE((split.reply() == whole.reply()));
    return whole.reply();
  }

  static std::vector<nlohmann::json> meanings(const ParsedReply& reply) {
    std::vector<nlohmann::json> found;
    found.reserve(reply.calls.size());
    for (const ToolCall& call : reply.calls) found.push_back(nlohmann::json::parse(call.arguments));
    return found;
  }

  void expect(const std::string& text, const std::vector<nlohmann::json>& calls,
              const std::string& content = "") {
    CAPTURE(text);
    const ParsedReply reply = read(text);
    REQUIRE(meanings(reply) == calls);
    REQUIRE(reply.content == content);
    REQUIRE(reply.abandoned.empty());
  }

  ReplySyntax syntax;
  CallWriter writer;
};

std::string without_last(std::string text, std::string_view part, std::string_view instead = "") {
  return text.replace(text.rfind(part), part.size(), instead);
}

TEST_CASE("a call whose meaning is plain comes back equal") {
  DamageTrial trial(GENERATE("hermes", "xml", "llama"));
  CallWriter& writer = trial.writer;
  for (int round = 0; round < kRounds; ++round) {
    const Arguments first = writer.arguments();
    const Arguments second = writer.arguments();
    const std::string one = writer.body(first, writer.chance(2));
    const std::string two = writer.body(second, writer.chance(2));
    trial.expect(writer.marked(one) + "\n" + writer.marked(two), {first, second});
    trial.expect(one, {first});
    if (!writer.is_xml()) {
      const std::string list = "[" + std::string(one).append(", ").append(two) + "]";
      trial.expect(writer.marked(list), {first, second});
      trial.expect("```json\n" + one + "\n```\n", {first});
      trial.expect("\n<tools>\n" + list + "\n</tools>", {first, second});
    }
    if (trial.syntax.calls.open.empty()) continue;
    trial.expect("I save it.\n\n" + one + "\n</tool_call>", {first}, "I save it.");
    trial.expect("<tool_call>" + one, {first});
    trial.expect(one + "\n" + writer.marked(two), {first, second});
    trial.expect("I save it " + writer.marked(one) + writer.marked(two), {first, second},
                 "I save it");
    trial.expect("<tool_call>\n" + writer.marked(one), {first}, "<tool_call>\n");
    trial.expect(writer.marked("```json\n" + one + "\n```"), {first});
    for (const std::string before :
         {"```py\nx = \"```\"\n```", "```\nx```", "- a\n- b", "It is 5` wide."}) {
      trial.expect(before + "\n" + writer.marked(one), {first}, before);
    }
    trial.expect("<tool_call>\n" + one + "\n" + writer.marked(two), {first, second});
    trial.expect("So.\n<tool_call>\n" + one + "\nDone.", {first}, "So.\nDone.");
    trial.expect(writer.marked(std::string(one).append("\n").append(two)), {first, second});
    trial.expect(writer.marked(without_last(one, writer.is_xml() ? "\n</function>" : "}")),
                 {first});
  }
}

TEST_CASE("an XML value ends where its closing tag is missing, or has its own name") {
  DamageTrial trial("xml");
  for (int round = 0; round < kRounds; ++round) {
    const Arguments arguments = trial.writer.arguments();
    const std::string call = trial.writer.marked(trial.writer.body(arguments));
    for (const auto& member : arguments.items()) {
      const std::string_view tag = "\n</parameter>\n";
      const std::size_t end = call.find(tag, call.find("<parameter=" + member.key() + ">"));
      for (const std::string& instead : {std::string("\n"), "\n</" + member.key() + ">\n"}) {
        trial.expect(std::string(call).replace(end, tag.size(), instead), {arguments});
      }
    }
  }
}

TEST_CASE("an XML value that has swallowed a garbled tag is not called good") {
  DamageTrial trial("xml");
  for (const std::string rest : {"</parameter\n<parameter=text>\nb\n</parameter>", "</param>",
                                 "  <parameter=text>\nb\n</parameter>",
                                 "</parameter>\n<parameter name=\"text\">\nb\n</parameter>"}) {
    const std::string text =
        trial.writer.marked("<function=save>\n<parameter=path>\na\n" + rest + "\n</function>");
    CAPTURE(text);
    const ParsedReply reply = trial.read(text);
    CHECK((reply.calls.empty() && reply.content == text));
  }
}

TEST_CASE("a call that is cut short or garbled is equal, or is not called good") {
  DamageTrial trial(GENERATE("hermes", "xml", "llama"));
  CallWriter& writer = trial.writer;
  for (int round = 0; round < 4 * kRounds; ++round) {
    const Arguments arguments = writer.arguments();
    const std::string call = writer.marked(writer.body(arguments));
    const std::string start = call.substr(0, writer.below(call.size()));
    CAPTURE(start);
    REQUIRE(trial.read(start, true).calls.empty());
    // A model that ends its reply after a whole value has left the rest out.
    for (const nlohmann::json& found : DamageTrial::meanings(trial.read(start))) {
      REQUIRE((found.contains("path") && found.contains("text")));
      for (const auto& member : found.items())
        REQUIRE(member.value() == nlohmann::json(arguments.at(member.key())));
    }
    Arguments twice = arguments;
    twice["again"] = "x";
    const std::string repeated = without_last(writer.marked(writer.body(twice)), "again", "path");
    REQUIRE(trial.read(repeated).calls.empty());
  }
}

TEST_CASE("a tool's definition is no call") {
  const std::string text = R"({"name": "ls", "parameters": {"type": "object", "properties": {}}})";
  ReplyParser parser({syntax_named("hermes"), {R"({"function": )" + text + "}"}});
  parser.read(text);
  parser.finish(false);
  CHECK((parser.reply() == ParsedReply{"", text}));
}

TEST_CASE("prose and code about calls stay text") {
  DamageTrial trial(GENERATE("hermes", "xml", "llama"));
  const std::string body = trial.writer.body({{"path", "a"}, {"text", "b"}});
  const std::string call = trial.writer.marked(body);
  std::vector<std::string> texts = {"Write it so:\n```\n" + call + "\n```",
                                    "Write it so:\n~~~xml\n" + body + "\n</tool_call>\n~~~",
                                    "````\n```\n" + call + "\n```\n````",
                                    "Write `x = " + call + "` there.",
                                    "```md\nWrap it in ``` so:\n" + call + "\n```",
                                    "- ```\n" + call + "\n```",
                                    "It said:\n> " + call,
                                    "Write it so:\n\n    " + call,
                                    "You would write " + call + " in your reply.",
                                    "<example>" + body + "</example>",
                                    "It is " + body,
                                    "```json\n" + body + "\n```\nThat is how.",
                                    R"({"name": "save", "arguments": {"path": "a"}, "x": 1})",
                                    R"(<b>{"name": "save", "arguments": {"path": "a"}}</b>)",
                                    R"([{"name": "other", "arguments": {}}])",
                                    "<function=other>\n</function>",
                                    "<function=save> opens a call."};
  if (!trial.syntax.calls.open.empty()) {
    texts.emplace_back(R"({"name": "save", "arguments": {"path": "a"}})");
    if (!trial.writer.is_xml())
      texts.insert(texts.end(), {"Like this:\n" + body, body + "\nis one."});
  } else {
    texts.erase(texts.begin() + 12);  // This format has streamed the call by then.
  }
  for (const std::string& text : texts) trial.expect(text, {}, text);
}

}  // namespace
}  // namespace reprise::test
