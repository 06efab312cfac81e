// Random calls to one tool, as a model writes them in each format: soundly, or with a fault.
#pragma once

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <random>
#include <string>
#include <vector>

#include "core/chat/reply/syntax.hpp"

namespace reprise::test {

using Arguments = nlohmann::ordered_json;

inline constexpr const char* kSaveSchema = R"({"type": "object", "required": ["path", "text"],
  "properties": {"path": {"type": "string"}, "text": {"type": "string"},
    "line": {"type": "integer"}, "rate": {"type": "number", "minimum": 0}, "deep": {"type": "boolean"},
    "globs": {"type": "array", "items": {"type": "string"}},
    "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
    "options": {"type": "object", "properties": {"fast": {"type": "boolean"}}}}})";

inline std::string save_tool() {
  return std::string(R"({"function": {"name": "save", "parameters": )") + kSaveSchema + "}}";
}

class CallWriter {
 public:
  CallWriter(CallSyntax syntax, unsigned seed) : syntax_(std::move(syntax)), random_(seed) {}

  bool chance(unsigned in) { return random_() % in == 0; }
  std::size_t below(std::size_t end) { return random_() % end; }
  bool is_xml() const { return syntax_.body == CallSyntax::Body::tagged; }

  /// They meet kSaveSchema, in any order, and their texts are full of markup.
  Arguments arguments() {
    const Arguments rates = Arguments::parse("[0, 0.5, 1e-05, 3e+20, 0.00012345678901234567]");
    std::vector<std::pair<std::string, Arguments>> members = {{"path", text()}, {"text", text()}};
    if (chance(2)) members.emplace_back("line", static_cast<int>(below(2000)) - 1000);
    if (chance(2)) members.emplace_back("rate", rates[below(rates.size())]);
    if (chance(2)) members.emplace_back("deep", chance(2));
    if (chance(2)) members.emplace_back("globs", Arguments::array({"*.c", text()}));
    if (chance(2)) members.emplace_back("limit", chance(2) ? Arguments() : Arguments(7));
    if (chance(2)) members.emplace_back("options", Arguments{{"fast", chance(2)}});
    std::ranges::shuffle(members, random_);
    Arguments all;
    for (const auto& [key, value] : members) all[key] = value;
    return all;
  }

  /// Between the markers. With `loosely`, typed values are spelled in other ways than JSON's.
  std::string body(const Arguments& arguments, bool loosely = false) {
    std::string members;
    for (const auto& [key, value] : arguments.items()) {
      const std::string json = loosely ? loose(value) : value.dump(chance(4) ? 2 : -1);
      if (is_xml()) {
        members.append(syntax_.before_key).append(key).append(syntax_.after_key);
        members.append(value.is_string() ? value.get<std::string>() : json);
        members.append(syntax_.after_value);
      } else {
        members.append(members.empty() ? "\"" : ", \"").append(key).append("\": ").append(json);
      }
    }
    if (is_xml()) return "<function=save>\n" + members + "</function>";
    return R"({"name": "save)" + syntax_.after_name + "{" + members + "}}";
  }

  /// All of a call whose name is bare or in a tag, as its syntax spells it.
  std::string call(const Arguments& arguments) {
    const CallSyntax& it = syntax_;
    std::string text =
        it.before_recipient.empty() ? "" : it.before_recipient + "save" + it.after_recipient;
    text += it.before_name + "save" + it.after_name;
    if (!is_xml())
      return text + (it.quote.empty() ? arguments.dump() : bare(arguments)) + it.after_arguments;
    for (const auto& [key, value] : arguments.items()) {
      text.append(it.before_key).append(key).append(it.after_key);
      text.append(value.is_string() ? value.get<std::string>() : value.dump())
          .append(it.after_value);
    }
    return text + it.after_arguments;
  }

  std::string marked(const std::string& body) const {
    return syntax_.open.empty() ? body : syntax_.open + "\n" + body + "\n" + syntax_.close;
  }

 private:
  std::string bare(const Arguments& value) {
    if (value.is_string()) return syntax_.quote + value.get<std::string>() + syntax_.quote;
    if (!value.is_structured()) return value.is_null() && chance(2) ? "None" : value.dump();
    std::string items;
    for (const auto& [key, item] : value.items()) {
      if (!items.empty()) items += chance(4) ? ", " : ",";
      if (value.is_object()) items += (chance(4) ? bare(key) : key) + ":";
      items += bare(item);
    }
    return value.is_object() ? "{" + items + "}" : "[" + items + "]";
  }

  std::string text() {
    static const std::array<std::string, 22> kPieces = {"word",
                                                        " ",
                                                        "\n",
                                                        "\t",
                                                        "é😀",
                                                        "\"",
                                                        "\\",
                                                        "'",
                                                        "{",
                                                        "}",
                                                        "[1]",
                                                        "null",
                                                        "`",
                                                        "```\n",
                                                        "<b>",
                                                        "a </b>",
                                                        "42",
                                                        "<tool_call>",
                                                        "x</tool_call>",
                                                        "</parameter>.",
                                                        "<parameter=other>",
                                                        "</function>."};
    std::string result;
    for (std::size_t left = below(6); left > 0; --left) result += kPieces.at(below(kPieces.size()));
    return result;
  }

  std::string loose(const Arguments& value) {
    std::string json = value.dump();
    if (value.is_null()) return chance(2) ? "None" : is_xml() ? "" : "\"\"";
    if (value.is_boolean()) json = value == true ? "True" : chance(2) ? "False" : "FALSE";
    if (value.is_array()) json = "['*.c', " + value[1].dump() + ",]";
    if (value.is_object()) json = "{'fast': " + loose(value["fast"]) + "}";
    const bool is_quoted = !value.is_string() && !is_xml() && json != "\"\"" && chance(2);
    return is_quoted ? Arguments(json).dump() : json;
  }

  CallSyntax syntax_;
  std::mt19937 random_;
};

}  // namespace reprise::test
