// A regular expression on the first line, and then a text that it is tried on, with PCRE2 as
// oracle.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/lib/base/unicode.hpp"
#include "core/lib/grammar/pattern.hpp"
#include "core/lib/schema/validator.hpp"
#include "tests/fuzz/target.hpp"

namespace reprise::test {

std::vector<std::string> seeds() {
  return {"^[A-Z]{2,3}-\\d+$\nAB-12", "^(?=.*\\d)(?!.*x)[\\w\\-]{4,}$\nab1c",
          "(?:ab|c*?)+\\.(?<end>[^\\s\\]]|\\x41|\\u0042)?$\ncab.B",
          "\\A\\p{Lu}\\P{N}\\S\\W{0,2}\\z\nAb!?", "é|a{2}{|[]|[^]\naa{"};
}

void fuzz(std::string_view input) {
  const std::string_view regex = input.substr(0, input.find('\n'));
  if (valid_utf8_length(regex) < regex.size()) return;
  std::int64_t steps = 200'000;
  const auto pattern = grammar::Pattern::compile({&regex, 1}, {}, steps);
  if (!pattern || !schema::is_regex(std::string(regex))) return;

  // Beyond printable ASCII, dialects differ over what is white space and what ends a line.
  std::string text(input.substr(regex.size()));
  std::erase_if(text, [](unsigned char byte) { return byte < ' ' || byte > '~'; });
  const Json rule = {{"pattern", regex}};
  schema::References document(rule);
  const auto breach = schema::find_breach(document, text);
  if (breach && breach->find("\"pattern\"") == breach->npos) return;  // PCRE2 gave up.

  grammar::Pattern::State state = grammar::Pattern::kStart;
  for (std::uint32_t length = 0; const char byte : text) {
    expect(breach || pattern->can_finish(state, length++), "no start of a match is ruled out");
    state = pattern->after(state, byte);
  }
  expect(pattern->accepts(state) == !breach, "the automaton takes what PCRE2 takes");
}

}  // namespace reprise::test
