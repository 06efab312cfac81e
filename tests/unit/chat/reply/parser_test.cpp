#include "core/chat/reply/parser.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <random>

#include "core/chat/reply/json_scanner.hpp"
#include "core/chat/template/reply_syntax.hpp"
#include "core/lib/base/strings.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/reply_formats.hpp"
#include "tests/unit/chat/reply/templates.hpp"

namespace reprise::test {
namespace {

using Kind = ReplyPart::Kind;
using Options = ReplyParser::Options;
using Parts = std::vector<ReplyPart>;
using nlohmann::json;

Options options_for(const char* source) {
  const reply::Trials trials = chat::render_reply_trials({source, "test", {}});
  return {reply::choose_format(shipped_formats(), trials).value().syntax, {kEditTool, kRunTool}};
}

const Options& hermes() {
  static const Options options = options_for(kHermesTemplate);
  return options;
}
const Options& xml() {
  static const Options options = options_for(kXmlTemplate);
  return options;
}
const Options& bare() {
  static const Options options = options_for(kBareTemplate);
  return options;
}

void join_into(Parts& all, const Parts& more) {
  for (const ReplyPart& part : more) {
    if (!all.empty() && all.back().kind == part.kind) {
      all.back().text += part.text;
    } else {
      all.push_back(part);
    }
  }
}

/// A client that joins a call's fragments gets JSON exactly if the call was complete.
bool is_well_formed(const Parts& parts) {
  std::size_t calls = 0;
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    if (part->kind == Kind::content || part->kind == Kind::reasoning) continue;
    if (part->kind != Kind::call_start || part->call != calls++) return false;
    std::string arguments;
    if (++part != parts.end() && part->kind == Kind::call_arguments) arguments = part++->text;
    if (part == parts.end() || part->call + 1 != calls) return false;
    if (part->kind != (json::accept(arguments) ? Kind::call_end : Kind::call_abandoned))
      return false;
  }
  return true;
}

/// Parses it whole, and checks that pieces of one byte and of some bytes give the same.
ParsedReply parse(const Options& options, std::string_view text, bool cut_off = false) {
  const auto in_pieces = [&](std::size_t size) {
    ReplyParser parser(options);
    Parts parts;
    for (std::size_t at = 0; at < text.size(); at += size) {
      join_into(parts, parser.read(text.substr(at, size)));
    }
    join_into(parts, parser.finish(cut_off));
    return std::pair(parts, parser.reply());
  };
  const auto whole = in_pieces(text.size() + 1);
  CAPTURE(text);
  REQUIRE(is_well_formed(whole.first));
  REQUIRE((in_pieces(1) == whole && in_pieces(2 + text.size() % 11) == whole));
  return whole.second;
}

/// A call as the syntax spells it.
std::string spelled(const Options& options, const std::string& name,
                    const nlohmann::ordered_json& arguments) {
  const CallSyntax& s = options.syntax.calls;
  std::string text = s.before_name + name + s.after_name;
  if (s.body != CallSyntax::Body::tagged) return text + arguments.dump() + s.after_arguments;
  for (const auto& [key, value] : arguments.items()) {
    text += s.before_key + key + s.after_key;
    text += (value.is_string() ? value.get<std::string>() : value.dump()) + s.after_value;
  }
  return text + s.after_arguments;
}

std::string run_call(const Options& options) {
  return spelled(options, "run", {{"command", "ls"}});
}

bool warns(const ParsedReply& reply, std::string_view words) {
  return join(reply.warnings).find(words) != std::string::npos;
}

TEST_CASE("reasoning is split from content, wherever the prompt left the model") {
  Options options = hermes();
  CHECK(parse(options, "\n<think>\nA < b\n\nc\n</think>\n\nYes. \n") ==
        ParsedReply{"A < b\n\nc", "Yes. \n"});
  CHECK(parse(options, " <thin <think>x</think> ") == ParsedReply{"", " <thin <think>x</think> "});
  CHECK(parse(options, "<think>Hm </thi", true) == ParsedReply{"Hm </thi"});
  CHECK(warns(parse(options, "<think>Hm"), "inside the think block"));
  options.syntax.think.start = ThinkSyntax::Start::inside;
  CHECK(parse(options, "Hm<</think>Yes</think>") == ParsedReply{"Hm<", "Yes</think>"});
  options.syntax.think = {.switched_off = true};
  CHECK(warns(parse(options, "<think>Hm</think>Yes"), "had no effect"));
  CHECK(parse(options, "<think>\n\n</think>\n\nYes") == ParsedReply{"", "Yes"});
}

TEST_CASE("every order of four arguments, split at every byte, gives the same object") {
  const json expected = {
      {"all", true}, {"line", 5}, {"path", "5"}, {"text", "\n\"é\\ </parameter> </tool_call>\n"}};
  for (const Options& options : {hermes(), xml(), bare()}) {
    std::vector<std::string> keys = {"all", "line", "path", "text"};
    do {
      nlohmann::ordered_json arguments;
      for (const std::string& key : keys) arguments[key] = expected[key];
      const ParsedReply reply = parse(options, spelled(options, "edit", arguments));
      REQUIRE(reply.calls.size() == 1);
      CHECK(json::parse(reply.calls[0].arguments) == expected);
      CHECK((reply.content.empty() && reply.warnings.empty()));
    } while (std::ranges::next_permutation(keys).found);
  }
}

TEST_CASE("XML values are typed by the schema") {
  const auto value = [](const std::string& key, const std::string& text) {
    const ParsedReply reply = parse(xml(), spelled(xml(), "edit", {{key, text}}));
    return json::parse(reply.calls.at(0).arguments).at(key).dump();
  };
  CHECK(value("all", "True") == "true");
  CHECK(value("line", " 7 ") == "7");
  CHECK(value("line", "seven") == "\"seven\"");
  CHECK(value("line", "1.5") == "\"1.5\"");
  CHECK(value("line", "true") == "\"true\"");
  CHECK(value("tags", "None") == "null");
  CHECK(value("tags", "[1, \"a\"]") == "[1,\"a\"]");
  CHECK(value("tags", std::string("[1]\0x", 5)) == R"("[1]\u0000x")");
  CHECK(value("tags", "\uFEFF[1]") == "\"\uFEFF[1]\"");
  CHECK(value("path", "null") == "\"null\"");
  CHECK(value("path", "") == "\"\"");
  CHECK(value("unlisted", "1.5") == "1.5");
  CHECK(value("unlisted", "FALSE") == "\"FALSE\"");
}

TEST_CASE("an optional value that says nothing is left out, and what does not fit is warned of") {
  for (const Options& options : {hermes(), xml(), bare()}) {
    const ParsedReply reply =
        parse(options, spelled(options, "edit", {{"line", ""}, {"path", 5}, {"all", nullptr}}));
    CHECK(json::parse(reply.calls.at(0).arguments) == json{{"path", "5"}});
    CHECK(reply.warnings.empty());
    CHECK(warns(parse(options, spelled(options, "edit", {{"line", "seven"}})), "/line"));
  }
}

TEST_CASE("a strict call or answer that breaks its schema is a breach, and no call") {
  for (Options options : {hermes(), xml(), bare()}) {
    options.strict = {"edit"};
    const ParsedReply reply = parse(options, spelled(options, "edit", {{"line", "seven"}}));
    CHECK(reply.calls.empty());
    CHECK_THAT(reply.breach, ContainsSubstring(R"("/line" breaks "type")"));
  }
  const Options unique{.answer_schema = R"({"uniqueItems": true})", .strict_answer = true};
  CHECK_THAT(parse(unique, "[1, 1.0]").breach, ContainsSubstring("uniqueItems"));
  CHECK((parse(unique, "[1, 2]").breach.empty() && parse(unique, "[1, 1", true).breach.empty()));
}

TEST_CASE("a reply start is read first, and is not given again") {
  Options options = hermes();
  const std::string call = run_call(options);
  const std::string reply = "<think>\nA b\n</think>\n\nOne two <b>.\n" + call;
  for (std::size_t size = reply.find("One") + 1; size < reply.find("<tool_call>"); ++size) {
    options.reply_start = reply.substr(0, size);
    const ParsedReply rest = parse(options, reply.substr(size));
    CHECK((rest.reasoning.empty() && rest.calls.size() == 1));
    CHECK(
        (options.reply_start + rest.content).starts_with("<think>\nA b\n</think>\n\nOne two <b>."));
    CHECK(rest.content.find("One") == std::string::npos);
  }
  options.reply_start = "<think>\nA";
  CHECK(parse(options, " b</think>Yes") == ParsedReply{" b", "Yes"});
  options.reply_start = call.substr(0, call.find("ls"));
  CHECK(parse(options, call.substr(options.reply_start.size())) == parse(hermes(), call));
}

TEST_CASE("parallel calls are streamed as they are written") {
  for (const Options& options : {hermes(), xml()}) {
    const std::string text = "Look.\n\n" + run_call(options) + "\n" +
                             spelled(options, "edit", {{"text", "long words"}}) + "\n";
    Parts parts = ReplyParser(options).read(text.substr(0, text.find(" words")));
    REQUIRE(parts.size() == 6);
    CHECK(parts[0] == ReplyPart{Kind::content, "Look."});
    CHECK(parts[4] == ReplyPart{Kind::call_start, "edit", 1});
    CHECK(parts[5].text.ends_with("\"long"));
    CHECK(parse(options, text).calls.size() == 2);
    CHECK(parse(options, text).content == "Look.");
  }
}

TEST_CASE("JSON calls may be spelled in other ways") {
  for (const std::string body :
       {R"({"arguments":{"command":"a\nb"},"name":"run"})",
        R"({'name': 'run', 'args': {'command': 'a\nb',}})",
        R"({"type": "function", "function": {"name": "run", "arguments": {"command": "a\nb"}}})",
        R"({"type":"function","name":"run","parameters":{"command":"a\nb"}})",
        R"({"name": "run", "arguments": "{\"command\": \"a\\nb\"}"})",
        "{ \"name\" : \"run\" , \"arguments\" : {\"command\": \"a\nb\"} }"}) {
    for (const ParsedReply& reply : {parse(hermes(), "<tool_call>" + body + "</tool_call>"),
                                     parse(hermes(), "<tool_call>" + body), parse(bare(), body)}) {
      REQUIRE(reply.calls.size() == 1);
      CHECK(json::parse(reply.calls[0].arguments) == json{{"command", "a\nb"}});
    }
  }
  CHECK(parse(hermes(), R"(<tool_call>{"name": "run"}</tool_call>)").calls.at(0).arguments == "{}");
}

TEST_CASE("a call that is cut off at any byte is never complete, and stays visible") {
  for (const Options& options : {hermes(), xml(), bare()}) {
    const std::string call = spelled(options, "edit", {{"line", 5}, {"path", "a}"}});
    for (std::size_t size = 0; size < call.size(); ++size) {
      const ParsedReply reply = parse(options, call.substr(0, size), true);
      CHECK((reply.calls.empty() && reply.content == call.substr(0, size)));
      if (!reply.abandoned.empty()) CHECK(warns(reply, "cut off"));
    }
    CHECK(parse(options, call, true).calls.size() == 1);
  }
}

TEST_CASE("a malformed call stays text, with a warning, and the next one still counts") {
  const std::vector<std::pair<Options, std::string>> cases = {
      {hermes(), R"({"name": "run", "arguments": {"command": ls}})"},
      {hermes(), R"({"name": "run", "command": "ls"})"},
      {hermes(), R"({"name": "run", "arguments": {}, "command": "ls"})"},
      {hermes(), R"({"name": "run", "arguments": {"command": "C:\dir"}})"},
      {hermes(), R"({"name": "run", "arguments": {"a": 01}})"},
      {hermes(), R"({"name": "run", "arguments": [1]})"},
      {hermes(), R"({"name": "run", "name": "edit"})"},
      {hermes(), R"({"name": "run", "arguments": {}}})"},
      {hermes(), R"({"arguments": {}})"},
      {hermes(), R"({"name": "run", "arguments": {"a": )" + std::string(5000, '[')},
      {hermes(), "run(ls)"},
      {xml(), "<function=run>\nls\n</function>"},
      {xml(), "<function=>\n</function>"}};
  for (const auto& [options, body] : cases) {
    const std::string text = "So:\n<tool_call>\n" + body + "\n</tool_call>";
    const ParsedReply reply = parse(options, text + "\n" + run_call(options));
    CHECK(reply.content == text);
    CHECK(reply.calls.size() == 1);
    CHECK(warns(reply, "malformed"));
  }
}

TEST_CASE("a call in the think block is a call or a warning, and prose about calls is neither") {
  for (const Options& options : {hermes(), xml()}) {
    const std::string call = run_call(options);
    for (const char* end : {"", "\n</think>\n"}) {
      const ParsedReply reply = parse(options, "<think>I will look.\n" + call + end);
      CHECK((reply.calls.size() == 1 && warns(reply, "taken as a call")));
    }
    for (const ParsedReply& reply : {parse(options, "<think>" + call + "</think>No need."),
                                     parse(options, "<think>" + call + " is wrong.</think>"),
                                     parse(options, "<think>" + call, true)}) {
      CHECK((reply.calls.empty() && warns(reply, "not taken")));
    }
    CHECK(parse(options, fmt::format("<think>{0}</think>{0}", call)).calls.size() == 1);
    CHECK(parse(options, "<think>Use <tool_call> tags.</think>Hi") ==
          ParsedReply{"Use <tool_call> tags.", "Hi"});
    for (const std::string& prose : {std::string("Use <tool_call> tags."), "Say `" + call + "`."}) {
      CHECK(parse(options, prose) == ParsedReply{"", prose});
    }
    const std::string fenced = "```\n" + call + "\n```";
    CHECK(parse(options, fenced + call).content == fenced);
    CHECK(parse(options, fenced + call).calls.size() == 1);
  }
  for (const std::string& text : std::vector<std::string>{R"({"name": "Ada", "parameters": {}})",
                                                          R"({"name": "run", "about": "x"})", "{1}",
                                                          "Say " + run_call(bare())}) {
    CHECK(parse(bare(), text) == ParsedReply{"", text});
  }
}

TEST_CASE("only what the request allows is called") {
  for (Options options : {hermes(), xml(), bare()}) {
    const std::string call = run_call(options);
    options.parallel = false;
    const ParsedReply twice = parse(options, fmt::format("{0}\n{0}", call));
    CHECK((twice.calls.size() == 1 && twice.content.empty()));
    options.tools = {kEditTool};
    options.withdrawn = {"run"};
    const ParsedReply refused = parse(options, call);
    CHECK((refused.calls.empty() && refused.content == call && warns(refused, "\"run\"")));
    CHECK(parse({options.syntax}, call) == ParsedReply{"", call});
  }
  CHECK(warns(parse(hermes(), spelled(hermes(), "fly", json::object())), "not among the tools"));
}

TEST_CASE("random output parses alike however it is split, and loses no word") {
  std::mt19937 random(1);
  std::size_t calls = 0;
  std::size_t abandoned = 0;
  for (int round = 0; round < 900; ++round) {
    Options options = round % 3 == 0 ? hermes() : round % 3 == 1 ? xml() : bare();
    if (random() % 4 == 0) options.syntax.think.start = ThinkSyntax::Start::inside;
    const std::string call = spelled(options, "edit", {{"text", "WORD é"}, {"tags", {1.5e-7}}});
    const std::vector<std::string> pieces = {call, call, "<think>", "</think>", "\n",
                                             " ",  "`",  "```",     "WORD",     "<",
                                             "\"", "}",  "\\",      "😀",        ";"};
    std::string text;
    for (std::size_t count = random() % 8; count > 0; --count) {
      const std::string& piece = pieces[random() % pieces.size()];
      text += piece.substr(0, piece == call && random() % 3 == 0 ? random() % call.find("é") : 999);
    }
    const ParsedReply reply = parse(options, text, random() % 3 == 0);
    std::string kept = reply.reasoning + reply.content;
    for (const ToolCall& made : reply.calls) kept += made.arguments;
    CAPTURE(text);
    REQUIRE(std::ranges::count(kept, 'W') >= std::ranges::count(text, 'W'));
    calls += reply.calls.size();
    abandoned += reply.abandoned.size();
  }
  CHECK((calls > 100 && abandoned > 20));
}

TEST_CASE("the scanner keeps what another parser accepts, and gives only what it does") {
  const std::string sound =
      R"({"a": [1, -0.5e+3, true, null, {}, []], "b\u0041\n": false, "c": 10})";
  const std::string bytes = R"({}[]":,\ 01-+.eutx)";
  std::mt19937 random(2);
  int accepted = 0;
  for (int round = 0; round < 4000; ++round) {
    std::string text = sound;
    text.replace(1 + random() % (text.size() - 2), random() % 2, random() % 2,
                 bytes[random() % bytes.size()]);
    reply::JsonScanner scanner;
    auto status = reply::JsonScanner::Status::more;
    for (const char byte : text) {
      if (status != reply::JsonScanner::Status::bad) status = scanner.push(byte);
    }
    const bool done = status == reply::JsonScanner::Status::done;
    CAPTURE(text);
    if (done) REQUIRE(json::accept(scanner.text()));
    if (json::accept(text)) REQUIRE((done && json::parse(scanner.text()) == json::parse(text)));
    if (done && !json::accept(text)) {
      std::erase(text, ' ');
      REQUIRE((text.find(",]") != text.npos || text.find(",}") != text.npos));
    }
    accepted += done ? 1 : 0;
  }
  CHECK((accepted > 1000 && accepted < 3000));
}

}  // namespace
}  // namespace reprise::test
