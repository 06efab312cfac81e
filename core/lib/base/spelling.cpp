#include "core/lib/base/spelling.hpp"

#include <algorithm>
#include <cctype>

#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

std::string plain_spelling(std::string_view word) {
  std::string plain;
  for (const unsigned char letter : word) {
    plain += letter == '_' || letter == '.' ? '-' : static_cast<char>(std::tolower(letter));
  }
  return plain;
}

/// Tries each slip at the first difference, so its cost grows with `most` and not with the length.
bool is_within(std::string_view typed, std::string_view meant, int most) {
  const auto same = std::ranges::mismatch(typed, meant).in1 - typed.begin();
  typed.remove_prefix(same);
  meant.remove_prefix(same);
  if (typed.empty() || meant.empty()) return std::ssize(typed) + std::ssize(meant) <= most;
  if (most == 0) return false;
  const auto skip = [&](std::size_t of_typed, std::size_t of_meant) {
    return is_within(typed.substr(of_typed), meant.substr(of_meant), most - 1);
  };
  const bool swapped =
      typed.size() > 1 && meant.size() > 1 && typed[0] == meant[1] && typed[1] == meant[0];
  return skip(1, 1) || skip(1, 0) || skip(0, 1) || (swapped && skip(2, 2));
}

constexpr int kFarFromKey = 100;

/// Tables may be left out of `given`. A wrong one counts as more than one slip, and less than two.
int distance_to_key(std::string_view given, std::string_view key) {
  if (key.starts_with(std::string(given) + '.')) return 0;
  const std::string_view name = given.substr(given.rfind('.') + 1);
  int least = kFarFromKey;
  for (std::size_t start = 0, mark = 0; mark != key.npos; start = mark + 1) {
    mark = key.find_first_of("._", start);
    const int most = most_slips(std::min(name.size(), key.size() - start));
    if (const auto slips = count_slips(given, key.substr(start), most)) {
      least = std::min(least, 2 * *slips);
    }
  }
  return key.ends_with('.' + std::string(name)) ? std::min(least, 3) : least;
}

}  // namespace

std::optional<int> count_slips(std::string_view typed, std::string_view meant, int most) {
  if (std::ssize(typed) > std::ssize(meant) + most) return {};
  const std::string plain_typed = plain_spelling(typed);
  const std::string plain_meant = plain_spelling(meant);
  for (int slips = 0; slips <= most; ++slips) {
    if (is_within(plain_typed, plain_meant, slips)) return slips;
    if (slips == 1 && typed.size() >= 3 && plain_meant.starts_with(plain_typed)) return slips;
  }
  return {};
}

int most_slips(std::size_t letters) {
  if (letters < 2) return 0;
  if (letters < 6) return 1;
  return letters < 12 ? 2 : 3;
}

std::optional<std::string> nearest_word(std::string_view typed,
                                        const std::vector<std::string>& words) {
  typed = trim_start(typed, "-");
  std::optional<std::string> nearest;
  int most = most_slips(typed.size());
  for (const std::string& word : words) {
    const std::string_view meant = trim_start(word, "-");
    // Any two letters are one slip from many a single one.
    if (const auto slips = count_slips(typed, meant, std::min(most, most_slips(meant.size())))) {
      nearest = word;
      most = *slips - 1;
    }
  }
  return nearest;
}

std::optional<std::string> nearest_key(std::string_view typed,
                                       const std::vector<std::string>& keys) {
  const auto distance = [typed](const std::string& key) { return distance_to_key(typed, key); };
  const auto nearest = std::ranges::min_element(keys, {}, distance);
  if (nearest == keys.end() || distance(*nearest) == kFarFromKey) return {};
  return *nearest;
}

}  // namespace reprise
