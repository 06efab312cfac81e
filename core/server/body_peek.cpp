#include "core/server/body_peek.hpp"

#include <charconv>
#include <nlohmann/json.hpp>

#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

/// The bytes of `\u0041`.
constexpr std::size_t kLongestEscape = 6;

/// The string that `text` starts with, and its quotes; all of `text` if it has no end.
std::string_view leading_string(std::string_view text) {
  for (std::size_t at = 1; at < text.size(); ++at) {
    if (text[at] == '"') return text.substr(0, at + 1);
    if (text[at] == '\\') ++at;
  }
  return text;
}

std::optional<std::string> unquoted(std::string_view written) {
  try {
    return parse_json(written, "a string").get<std::string>();
  } catch (const Error&) {
    return {};
  }
}

bool spells(std::string_view written, std::string_view key) {
  if (written.size() > 2 + kLongestEscape * key.size()) return false;
  if (written.find('\\') == written.npos) return written.substr(1, written.size() - 2) == key;
  // A parser would be slow on a body of many such keys.
  for (written.remove_prefix(1); !key.empty() && !written.empty(); key.remove_prefix(1)) {
    unsigned letter = static_cast<unsigned char>(written[0]);
    const bool is_escape = written.starts_with("\\u") && written.size() > kLongestEscape;
    if (is_escape) std::from_chars(&written[2], &written[kLongestEscape], letter, 16);
    if (letter != static_cast<unsigned char>(key[0])) return false;
    written.remove_prefix(is_escape ? kLongestEscape : 1);
  }
  return key.empty() && written == "\"";
}

/// The body from where the value of its last member of that name starts. Empty if it has none.
std::string_view member_value(std::string_view body, std::string_view key) {
  std::string_view value;
  for (std::ptrdiff_t depth = 0; !body.empty();) {
    const char letter = body.front();
    const std::string_view token = letter == '"' ? leading_string(body) : body.substr(0, 1);
    body.remove_prefix(token.size());
    if (letter == '{' || letter == '[') ++depth;
    if (letter == '}' || letter == ']') --depth;
    if (letter != '"' || depth != 1) continue;
    body = trim_start(body);
    if (body.starts_with(':') && spells(token, key)) value = trim_start(body.substr(1));
  }
  return value;
}

}  // namespace

bool asks_for_stream(std::string_view body) {
  return member_value(body, "stream").starts_with("true");
}

std::optional<std::string> asked_model(std::string_view body) {
  const std::string_view value = member_value(body, "model");
  if (!value.starts_with('"')) return {};
  const std::string_view written = leading_string(value);
  if (written.size() > kLongestModelName + 2)
    return std::string(written.substr(1, kLongestModelName + 1));
  return unquoted(written);
}

}  // namespace reprise
