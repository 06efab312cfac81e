#include "core/chat/compress/fields.hpp"

#include <reprise/compressor.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <string_view>

#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"

namespace reprise::compress {
namespace {

bool is_json(std::string_view text) {
  try {
    parse_json(text, "the arguments");
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// A parser would not say where the strings lie, and writing its values again would respell them.
void add_strings(std::string_view json, std::size_t call, std::vector<Field>& fields) {
  for (std::size_t begin = json.find('"'); begin != json.npos;) {
    std::size_t end = begin + 1;
    while (json[end] != '"') end += json[end] == '\\' ? 2 : 1;
    ++end;
    const std::size_t next = json.find_first_not_of(" \t\r\n", end);
    if (next == json.npos || json[next] != ':') {
      const Json value = parse_json(json.substr(begin, end - begin), "an argument");
      fields.push_back({REPRISE_FIELD_ARGUMENT, value.get<std::string>(), call, begin, end});
    }
    begin = json.find('"', end);
  }
}

}  // namespace

std::vector<Field> fields_of(const Message& message) {
  std::vector<Field> fields{{REPRISE_FIELD_CONTENT, message.content},
                            {REPRISE_FIELD_REASONING, message.reasoning}};
  for (std::size_t call = 0; call < message.tool_calls.size(); ++call) {
    const std::string& arguments = message.tool_calls[call].arguments;
    const std::size_t first = fields.size();
    if (is_json(arguments)) add_strings(arguments, call, fields);
    std::ranges::stable_sort(fields.begin() + first, fields.end(), {}, &Field::text);
  }
  return fields;
}

void replace_fields(Message& message, const std::vector<Field>& fields,
                    const std::map<std::size_t, std::string>& texts) {
  // From the last byte, so that the places of the others hold.
  std::vector<std::size_t> order;
  order.reserve(texts.size());
  for (const auto& [number, text] : texts) order.push_back(number);
  std::ranges::sort(order, std::greater(),
                    [&](std::size_t number) { return fields[number].begin; });
  for (const std::size_t number : order) {
    const Field& field = fields[number];
    if (field.kind == REPRISE_FIELD_ARGUMENT) {
      message.tool_calls[field.call].arguments.replace(field.begin, field.end - field.begin,
                                                       dump_json(texts.at(number)));
    } else {
      (field.kind == REPRISE_FIELD_CONTENT ? message.content : message.reasoning) =
          texts.at(number);
    }
  }
}

}  // namespace reprise::compress
