// Filters, tests, methods and global functions. Each kind is one table, in the file of its name.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "core/lib/jinja/value.hpp"

namespace reprise::jinja {

class Call;

struct Builtin {
  std::string_view name;
  /// Names, separated by spaces; or "*" if `run` reads the arguments itself.
  std::string_view parameters;
  /// Null for one that is known, and not supported.
  Value (*run)(const Call&) = nullptr;

  Value operator()(const Value& self, const Arguments& arguments = {}) const;
};

/// The arguments of a builtin, in the order of its parameters.
class Call {
 public:
  Call(const Builtin& builtin, const Value& subject, const Arguments& given);

  /// Fails if it was left out.
  const Value& operator[](std::size_t index) const;
  /// `otherwise` if it was left out.
  Value get(std::size_t index, const Value& otherwise = Value::none()) const;
  /// Whether it was given, and is not none.
  bool has(std::size_t index) const { return !get(index).is(Kind::none); }
  bool flag(std::size_t index) const { return get(index).truthy(); }

  /// A string result, which is markup if `self` is.
  Value like_self(Text text) const { return Value::markup(std::move(text), self.is_markup()); }

  const Value& self;  ///< What is filtered or tested, or whose method this is.
  const Arguments& arguments;

 private:
  std::string_view name_;
  std::array<const Value*, 4> slots_{};
};

/// Each gives null for a name that it does not know.
const Builtin* find_in(std::span<const Builtin> table, std::string_view name);
const Builtin* find_filter(std::string_view name);
const Builtin* find_sequence_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_method(Kind kind, std::string_view name);
const Builtin* find_function(std::string_view name);

/// Whether a value of any kind has this method.
bool is_supported_method(std::string_view name);

/// `found` if it can run. Otherwise reports `name` as a `construct` that is not supported.
const Builtin& require(const Builtin* found, std::string_view construct, std::string_view name);

/// A function that calls `builtin` on `self`.
Value make_function(const Builtin& builtin, Value self = {});

/// What Python's dict() makes of `arguments`.
Dict make_dict(const Arguments& arguments);

/// `items` in the order of their `keys`. Equal ones keep their order.
List sorted(const List& items, const List& keys, bool descending);

}  // namespace reprise::jinja
