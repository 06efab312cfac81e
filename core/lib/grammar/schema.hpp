// A JSON Schema in the form that is matched: each value is one of a list of shapes.
// compile_schema and JsonMatcher are all that it takes to follow a value; neither knows of replies.
//
// These keywords are enforced: type, enum, const, anyOf, allOf and $ref within the document;
// properties, required and additionalProperties; items, prefixItems, additionalItems, minItems and
// maxItems; minLength, maxLength, pattern and format; the bounds of numbers and multipleOf. So is
// oneOf, where its branches plainly differ (overlap.hpp). Annotations are passed over. Every other
// keyword is named in Schema::unenforced, and schema/validator.hpp can check it on the finished
// value.
//
// Some valid answers are never written, so that a model cannot ramble:
//  - An object that lists properties and has no additionalProperties gets only the listed and the
//    required ones. Beside patternProperties, any additional property is allowed.
//  - Listed keys and constants have one spelling, with the fewest escapes.
//  - White space between two parts is at most 2 bytes, and 4 more for each level of nesting.
//  - A number has at most 19 digits before the point, 18 after it, and 2 in its exponent.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/lib/grammar/key_set.hpp"
#include "core/lib/grammar/pattern.hpp"
#include "core/lib/grammar/rules.hpp"

namespace reprise::grammar {

/// How deep arrays and objects nest in what we write.
inline constexpr std::uint32_t kMaxValueDepth = 32;
/// The alternatives for one value, with anyOf, allOf and $ref multiplied out.
inline constexpr std::size_t kMaxAlternatives = 1024;

struct Choice;

struct Property {
  std::string name;  ///< As JSON spells it, without quotes.
  KeySet::Hash hash = 0;
  const Choice* value = nullptr;
  bool required = false;
  /// Where keys keep an order: its place in that, and the place after the last required property
  /// before it. It may come if the properties so far have reached the second, and not passed it.
  std::uint32_t rank = 0;
  std::uint32_t earliest = 0;
};

/// Values of one type.
struct Shape {
  enum class Kind { word, string, array, object };  ///< A word is a number, a boolean or null.

  Kind kind = Kind::word;
  /// Sorted; strings lack their opening quote. Without any: a string of `count` characters, or
  /// one of `numbers`.
  std::vector<std::string> spellings;
  NumberRange numbers;
  Count count;
  const Pattern* pattern = nullptr;  ///< For a string; it knows `count` too.
  std::vector<const Choice*> first_items;
  std::vector<Property> properties;  ///< Sorted by name.
  std::uint32_t required = 0;        ///< How many of them are.
  const Choice* rest = nullptr;      ///< For further items or properties.
  /// The nesting of its shallowest value; kUnlimited if it has none within kMaxValueDepth.
  std::uint32_t depth = kUnlimited;

  const Choice* item(std::size_t index) const {
    return index < first_items.size() ? first_items[index] : rest;
  }
};

struct Choice {
  std::vector<const Shape*> shapes;  ///< Sorted by address.
  std::uint32_t depth = kUnlimited;  ///< The least of theirs.
  bool anything = false;             ///< No keyword limits it.
};

/// What a value is for, which decides how freely it is spelled.
enum class Purpose {
  /// Keys keep the schema's order, which the model cannot see, and a model that rambles is reined
  /// in.
  answer,
  /// The model has seen the schema, and the values are its own: any order, and the spellings that
  /// the parser reads. An optional argument may be null, which the parser leaves out.
  json_arguments,
  /// The same, but where an argument may be a string, null would be read as one.
  xml_arguments
};

struct Schema {
  const Choice* root = nullptr;
  Purpose purpose = Purpose::answer;
  std::set<std::string> unenforced;  ///< Keywords.
  /// Unless empty: a pattern that can be neither enforced nor checked.
  std::string unreadable;
  std::deque<Choice> choices;
  std::deque<Shape> shapes;
  std::deque<Pattern> patterns;

  /// All the memory that it holds.
  std::uint64_t bytes() const;
};

/// What one request's schemas may still spend, in time and memory. A pattern that goes beyond its
/// share is only left unenforced.
struct SchemaBudget {
  std::int64_t steps = 2'000'000;
  std::int64_t pattern_steps = 4'000'000;
  Meter meter;  ///< A schema that is compiled stays on it.
};

/// Arguments are an object. Throws Error, naming `what`, for a schema that is malformed, too large,
/// or met by no value.
std::unique_ptr<const Schema> compile_schema(std::string_view text, std::string_view what,
                                             Purpose purpose, SchemaBudget& budget);

}  // namespace reprise::grammar
