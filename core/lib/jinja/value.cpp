#include "core/lib/jinja/value.hpp"

#include <algorithm>
#include <array>

namespace reprise::jinja {
namespace {

constexpr std::size_t kLargeDict = 16;

void require_hashable(const Value& key) {
  if (key.is(Kind::list) || key.is(Kind::dict)) fail("{} cannot be a key", key.describe());
}

std::size_t hash(const Value& key) {
  if (key.is_number()) return std::hash<double>()(key.real());
  if (!key.is(Kind::string)) return 0;
  Budget::spend_on_bytes(key.text().size());
  return std::hash<std::string_view>()(key.text().view());
}

bool same_entries(const Dict& a, const Dict& b) {
  return a.size() == b.size() && std::all_of(a.begin(), a.end(), [&](const auto& entry) {
           const Value* other = b.find(entry.first);
           return other != nullptr && *other == entry.second;
         });
}

}  // namespace

Value::Value(List items, Kind kind) : kind_(kind) {
  for (const Value& item : items) enclose(item);
  heap_ = std::make_shared<List>(std::move(items));
}

Value::Value(Dict entries) : kind_(Kind::dict) {
  for (const auto& [key, value] : entries) {
    enclose(key);
    enclose(value);
  }
  heap_ = std::make_shared<Dict>(std::move(entries));
}

Value::Value(std::shared_ptr<Object> object) : kind_(Kind::object) {
  enclose(object->bound_value());
  heap_ = std::move(object);
}

void Value::enclose(const Value& inner) {
  depth_ = std::max(depth_, inner.depth_ + 1);
  if (depth_ > kMaxValueDepth) over_limit("the nesting of a value", kMaxValueDepth, "levels");
}

Value Value::none() {
  Value value;
  value.kind_ = Kind::none;
  return value;
}

Value Value::undefined(Text name) {
  Value value;
  value.text_ = std::move(name);
  return value;
}

Value Value::huge(double number, std::string_view digits) {
  Value value(number);
  value.text_ = Text(digits);
  return value;
}

Value Value::view(List items, std::string_view type) {
  Value value(std::move(items), Kind::view);
  value.text_ = Text(type);
  return value;
}

Value Value::markup(Text text, bool is_markup) {
  Value value(std::move(text));
  value.markup_ = is_markup;
  return value;
}

Value Value::marked(bool from_request) const {
  Value value = *this;
  value.from_request_ = from_request;
  return value;
}

bool Value::truthy() const {
  if (is_integer()) return integer_ != 0;
  if (is(Kind::real)) return real_ != 0;
  if (is(Kind::string)) return !text_.empty();
  if (is(Kind::generator) || is(Kind::object)) return true;
  if (is(Kind::dict)) return !dict().empty();
  return has_items() && !items().empty();
}

std::int64_t Value::integer() const {
  if (!is_integer()) mismatch("an integer");
  return integer_;
}

double Value::real() const {
  if (!is_number()) mismatch("a number");
  return is(Kind::real) ? real_ : static_cast<double>(integer_);
}

const Text& Value::text() const {
  if (!is(Kind::string)) mismatch("a string");
  return text_;
}

const List& Value::items() const {
  if (!has_items()) mismatch("a list");
  return *static_cast<const List*>(heap_.get());
}

const Dict& Value::dict() const {
  if (!is(Kind::dict)) mismatch("a dict");
  return *static_cast<const Dict*>(heap_.get());
}

Object& Value::object() const {
  if (!is(Kind::object)) mismatch("a function");
  return *static_cast<Object*>(heap_.get());
}

std::string Value::describe() const {
  if (is(Kind::object)) return fmt::format("a {}", static_cast<Object*>(heap_.get())->type());
  if (is(Kind::undefined) && !text_.empty()) return "the undefined " + quote(text_.view());
  constexpr std::array names = {
      "an undefined value", "none",   "a boolean", "an integer", "a float",
      "a string",           "a list", "a tuple",   "a range",    "a dict view",
      "a generator",        "a dict"};
  return names.at(static_cast<std::size_t>(kind_));
}

void Value::mismatch(std::string_view wanted) const {
  fail("expected {} but found {}", wanted, describe());
}

bool operator==(const Value& a, const Value& b) {
  Budget::spend();
  if (a.is_integer() && b.is_integer()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.real() == b.real();
  if (a.kind() != b.kind()) return false;
  if (a.is(Kind::string)) {
    if (a.text().size() != b.text().size()) return false;
    Budget::spend(a.text().size() / 64);
    return a.text().view() == b.text().view();
  }
  if (a.address() == b.address()) return true;
  if (a.is(Kind::dict)) return same_entries(a.dict(), b.dict());
  if (a.is(Kind::generator) || a.is(Kind::object)) return false;
  return std::equal(a.items().begin(), a.items().end(), b.items().begin(), b.items().end());
}

List::List(std::initializer_list<Value> items) {
  for (const Value& item : items) add(item);
}

void List::add(Value item) {
  Budget::spend();
  holding_.add(2 * sizeof(Value));
  items_.push_back(std::move(item));
}

std::size_t Dict::position(const Value& key) const {
  require_hashable(key);
  if (positions_by_hash_.empty()) {
    return std::find_if(begin(), end(), [&](const auto& entry) { return entry.first == key; }) -
           begin();
  }
  const std::size_t wanted = hash(key);
  for (auto [at, last] = positions_by_hash_.equal_range(wanted); at != last; ++at) {
    if (entries_[at->second].first == key) return at->second;
  }
  return size();
}

const Value* Dict::find(const Value& key) const {
  const std::size_t at = position(key);
  return at < size() ? &entries_[at].second : nullptr;
}

void Dict::set(Value key, Value value) {
  if (const std::size_t at = position(key); at < size()) {
    entries_[at].second = std::move(value);
    return;
  }
  holding_.add(4 * sizeof(Value));
  entries_.emplace_back(std::move(key), std::move(value));
  if (size() < kLargeDict) return;
  for (std::size_t at = positions_by_hash_.size(); at < size(); ++at) {
    positions_by_hash_.emplace(hash(entries_[at].first), at);
  }
}

void Dict::clear() {
  entries_.clear();
  positions_by_hash_.clear();
}

}  // namespace reprise::jinja
