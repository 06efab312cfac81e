#include "normalizer.hpp"

#include <algorithm>
#include <utility>

#include "../shared/unicode.hpp"

namespace reprise::wordpiece {
namespace {

using namespace tokenizers;

/// These are the `tokenizers` library's ranges, which leave out the start of Extension E.
bool is_ideograph(std::int32_t code) {
  static constexpr std::pair<std::int32_t, std::int32_t> kRanges[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  return code >= kRanges[0].first && std::ranges::any_of(kRanges, [code](const auto& range) {
           return code >= range.first && code <= range.second;
         });
}

bool is_dropped(std::int32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  return code < 0 || code == 0xFFFD || is_unprintable(code);
}

/// Returns what `write` appends for each character in turn, given its code and its bytes.
template <class Write>
std::string rewritten(std::string_view text, const Write& write) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const Character character = first_character(text);
    write(character.code, text.substr(0, character.bytes), result);
    text.remove_prefix(character.bytes);
  }
  return result;
}

}  // namespace

std::string Normalizer::operator()(std::string_view text) const {
  bool is_ascii = true;
  std::string spaced =
      rewritten(text, [&](std::int32_t code, std::string_view bytes, std::string& out) {
        if (cleans && is_dropped(code)) return;
        is_ascii = is_ascii && bytes.size() == 1;
        const bool isolates = isolates_ideographs && is_ideograph(code);
        if (isolates) out += ' ';
        out += cleans && is_white_space(code) ? " " : bytes;
        if (isolates) out += ' ';
      });
  if (strips_accents && !is_ascii) spaced = to_nfd(spaced);
  return rewritten(spaced, [&](std::int32_t code, std::string_view bytes, std::string& out) {
    if (strips_accents && is_nonspacing_mark(code)) return;
    if (lowers_case && code >= 0) return append_lower_case(code, out);
    out += bytes;
  });
}

}  // namespace reprise::wordpiece
