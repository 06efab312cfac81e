// The values of a template, which behave as Python's do. Lists and dicts are immutable, as in
// transformers' sandbox, and so cannot form cycles.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/lib/jinja/budget.hpp"
#include "core/lib/jinja/text.hpp"

namespace reprise::jinja {

class Dict;
class List;
class Object;

class Value {
 public:
  /// The kinds from `list` to `generator` all hold a List.
  enum class Kind : std::uint8_t {
    undefined,
    none,
    boolean,
    integer,
    real,
    string,
    list,
    tuple,
    range,
    view,
    generator,
    dict,
    object
  };

  Value() = default;
  template <std::integral Integer>
  Value(Integer number)
      : kind_(std::same_as<Integer, bool> ? Kind::boolean : Kind::integer),
        integer_(static_cast<std::int64_t>(number)) {}
  Value(double number) : kind_(Kind::real), real_(number) {}
  Value(Text text) : kind_(Kind::string), text_(std::move(text)) {}
  Value(List items, Kind kind = Kind::list);
  Value(Dict entries);
  Value(std::shared_ptr<Object> object);

  static Value none();
  /// `name` is what was looked for.
  static Value undefined(Text name);
  /// A whole number beyond 64 signed bits. It prints as `digits` and computes as a real.
  static Value huge(double number, std::string_view digits);
  /// A dict's keys, values or items. `type` is Python's name for it.
  static Value view(List items, std::string_view type);
  /// A string that the filter `safe` or `escape` made: what is added to it gets escaped for HTML.
  static Value markup(Text text, bool is_markup = true);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integer() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integer() || is(Kind::real); }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_indexed() const { return kind_ >= Kind::list && kind_ <= Kind::range; }
  bool is_markup() const { return markup_; }
  bool truthy() const;

  /// Each of these fails on a value of another kind.
  std::int64_t integer() const;
  double real() const;
  const Text& text() const;
  const List& items() const;
  const Dict& dict() const;
  Object& object() const;

  /// The name of an undefined value, the digits of a huge number, or the type of a view.
  std::string_view spelling() const { return text_.view(); }
  /// For messages, such as "a list".
  std::string describe() const;
  [[noreturn]] void mismatch(std::string_view wanted) const;

  /// Whether all that this value prints as is literal. Strings keep that by the byte instead.
  bool from_request() const { return from_request_; }
  Value marked(bool from_request = true) const;

  /// How many containers are nested here. It is bounded, so recursion over values is safe.
  int depth() const { return depth_; }
  /// Of a list, dict or object.
  const void* address() const { return heap_.get(); }

 private:
  void enclose(const Value& inner);

  Kind kind_ = Kind::undefined;
  bool from_request_ = false;
  bool markup_ = false;
  int depth_ = 0;
  union {
    std::int64_t integer_ = 0;
    double real_;
  };
  Text text_;
  std::shared_ptr<void> heap_;
};

using Kind = Value::Kind;

bool operator==(const Value& a, const Value& b);

class List {
 public:
  List() = default;
  List(std::initializer_list<Value> items);

  void add(Value item);
  std::size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  const Value& operator[](std::size_t index) const { return items_[index]; }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

  /// How many items a generator has given up.
  mutable std::size_t taken = 0;

 private:
  Holding holding_;
  std::vector<Value> items_;
};

/// Keeps the order in which keys were added.
class Dict {
 public:
  void set(Value key, Value value);
  void set(std::string_view key, Value value) { set(Text(key), std::move(value)); }
  /// Null if there is none.
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const { return find(Text(key)); }
  void clear();

  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::size_t position(const Value& key) const;

  Holding holding_;
  std::vector<std::pair<Value, Value>> entries_;
  std::unordered_multimap<std::size_t, std::size_t> positions_by_hash_;  ///< Of large dicts only.
};

struct Arguments {
  List positional;
  Dict named;
};

/// A namespace, a loop, a macro or another function.
class Object {
 public:
  Object() { holding_.add(256); }
  virtual ~Object() = default;

  virtual std::string_view type() const = 0;
  virtual Value attribute(const Text& name) { return Value::undefined(name); }
  virtual bool callable() const { return false; }
  virtual Value call(const Arguments& /*arguments*/) { fail("a {} cannot be called", type()); }
  /// What `{% set object.name = ... %}` changes; null for all but a namespace.
  virtual Dict* fields() { return nullptr; }
  /// A value that this object keeps for good, and that so counts towards its depth.
  virtual Value bound_value() const { return {}; }

 private:
  Holding holding_;
};

}  // namespace reprise::jinja
