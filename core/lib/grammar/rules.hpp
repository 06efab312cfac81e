// A JSON Schema as it was written: its keywords checked and its references followed.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/lib/grammar/meter.hpp"
#include "core/lib/grammar/number.hpp"

namespace reprise::grammar {

inline constexpr std::size_t kMaxSchemaBytes = 1U << 20;
inline constexpr std::size_t kMaxSubschemas = 1U << 15;
inline constexpr std::uint32_t kUnlimited = UINT32_MAX;

/// JSON's types, as bits. A number is an integer or a fraction.
enum Types : std::uint8_t {
  kNull = 1,
  kBoolean = 2,
  kInteger = 4,
  kFraction = 8,
  kString = 16,
  kArray = 32,
  kObject = 64,
  kAllTypes = 127
};

/// How many characters or items.
struct Count {
  std::uint32_t min = 0;
  std::uint32_t max = kUnlimited;
  auto operator<=>(const Count&) const = default;
};

/// A value of `enum` or `const` that is neither an array nor an object.
struct Scalar {
  unsigned type = kNull;
  Fixed number = 0;
  std::uint32_t length = 0;
};

using RuleId = std::uint32_t;
inline constexpr RuleId kAnyRule = 0;

/// One schema object. Names and scalars are held as JSON spells them; names without their quotes.
struct Rule {
  unsigned types = kAllTypes;
  std::optional<std::map<std::string, Scalar>> scalars;
  NumberRange numbers;
  Count length;
  std::optional<std::string> pattern;
  std::string_view format;  ///< As a regular expression; or empty.

  Count count;
  std::vector<RuleId> first_items;
  RuleId items = kAnyRule;

  std::map<std::string, RuleId> properties;
  std::vector<std::string> order;  ///< Of the properties, as they were written.
  std::set<std::string> required;
  std::optional<RuleId> additional;

  std::vector<RuleId> all_of;               ///< $ref too.
  std::vector<std::vector<RuleId>> any_of;  ///< One of each list must hold.

  RuleId property(const std::string& name) const {
    const auto found = properties.find(name);
    return found != properties.end() ? found->second : additional.value_or(kAnyRule);
  }
};

struct Rules {
  std::deque<Rule> rules;
  RuleId root = kAnyRule;
  std::set<std::string> unenforced;  ///< Keywords.
};

/// Throws Error, naming `what` and the place, for a malformed schema or one over the limits.
Rules read_rules(std::string_view text, std::string_view what, Meter& meter);

}  // namespace reprise::grammar
