// A JSON Schema in the form that is matched: each value is one of a list of shapes.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/grammar/key_set.hpp"
#include "core/text/grammar/rules.hpp"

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

struct Schema {
  const Choice* root = nullptr;
  std::set<std::string> unenforced;  ///< Keywords.
  std::deque<Choice> choices;
  std::deque<Shape> shapes;
};

/// Allows only `types` at the top. Throws Error, naming `what`, for a schema that is malformed, too
/// large, or met by no value. `steps_left` bounds time and memory; one request's schemas share it.
std::unique_ptr<const Schema> compile_schema(std::string_view text, std::string_view what,
                                             unsigned types, std::int64_t& steps_left);

/// What one request may spend.
inline constexpr std::int64_t kSchemaSteps = 2'000'000;

}  // namespace reprise::grammar
