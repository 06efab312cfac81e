// What each fuzzer defines. An Error is a refusal, and fine; any other exception is a finding.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::test {

/// Inputs that `fuzz` takes without an Error; the fuzzer does not start if one is refused.
std::vector<std::string> seeds();
void fuzz(std::string_view input);

inline void expect(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

/// Takes the first byte off `input`, as a choice among `count` things.
inline std::size_t take_choice(std::string_view& input, std::size_t count) {
  if (input.empty()) return 0;
  const std::size_t choice = static_cast<unsigned char>(input.front()) % count;
  input.remove_prefix(1);
  return choice;
}

inline std::string with_choice(std::size_t choice, std::string_view rest) {
  return static_cast<char>(choice) + std::string(rest);
}

}  // namespace reprise::test
