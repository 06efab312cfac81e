#include "core/lib/jinja/access.hpp"

#include <algorithm>

#include "core/lib/jinja/builtin.hpp"
#include "core/lib/jinja/unicode.hpp"

namespace reprise::jinja {
namespace {

void require_defined(const Value& value) {
  if (value.is(Kind::undefined)) fail("{} has no attributes or items", value.describe());
}

Value element(const Value& value, std::int64_t index) {
  if (index < 0) index += static_cast<std::int64_t>(length(value));
  if (index < 0) return {};
  const auto position = static_cast<std::size_t>(index);
  if (value.is_indexed())
    return position < value.items().size() ? value.items()[position] : Value();
  const Text& text = value.text();
  const Char c = char_at(text.view(), char_offset(text.view(), position));
  return c.begin == c.end ? Value() : Value::markup(text.slice(c.begin, c.end), value.is_markup());
}

}  // namespace

Value get_attribute(const Value& value, const Text& name) {
  require_defined(value);
  if (value.is(Kind::object)) return value.object().attribute(name);
  if (const Builtin* method = find_method(value.kind(), name.view())) {
    return method->run != nullptr ? make_function(*method, value) : Value::undefined(name);
  }
  const Value* entry = value.is(Kind::dict) ? value.dict().find(name) : nullptr;
  return entry != nullptr ? *entry : Value::undefined(name);
}

Value get_item(const Value& value, const Value& key) {
  require_defined(value);
  if (value.is(Kind::dict) && !key.is(Kind::list) && !key.is(Kind::dict)) {
    if (const Value* entry = value.dict().find(key)) return *entry;
  }
  if (key.is(Kind::string)) return get_attribute(value, key.text());
  const bool indexed = value.is_indexed() || value.is(Kind::string);
  return indexed && key.is_integer() ? element(value, key.integer()) : Value();
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!value.is_indexed() && !value.is(Kind::string)) value.mismatch("a list or string to slice");
  const auto size = static_cast<std::int64_t>(length(value));
  const std::int64_t stride =
      step.is(Kind::none) ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fail("the step of a slice cannot be zero");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const std::int64_t highest = size + lowest;
  const auto bound = [&](const Value& given, std::int64_t otherwise) {
    if (given.is(Kind::none)) return otherwise;
    return std::clamp(given.integer() + (given.integer() < 0 ? size : 0), lowest, highest);
  };
  const std::int64_t first = bound(start, stride > 0 ? lowest : highest);
  const std::int64_t last = bound(stop, stride > 0 ? highest : lowest);

  if (value.is(Kind::string) && stride == 1) {
    const std::string_view bytes = value.text().view();
    return Value::markup(value.text().slice(char_offset(bytes, first), char_offset(bytes, last)),
                         value.is_markup());
  }
  const Value all = iterate(value);
  List chosen;
  for (std::int64_t i = first; stride > 0 ? i < last : i > last; i += stride) {
    chosen.add(all.items()[i]);
  }
  if (value.is_indexed())
    return Value(std::move(chosen), value.kind()).marked(value.from_request());
  Text text;
  for (const Value& character : chosen) text.append(character.text());
  return Value::markup(text, value.is_markup());
}

std::size_t length(const Value& value) {
  if (value.is(Kind::undefined)) return 0;
  if (value.is(Kind::string)) return count_chars(value.text().view());
  if (value.is(Kind::dict)) return value.dict().size();
  if (!value.has_items() || value.is(Kind::generator)) fail("{} has no length", value.describe());
  return value.items().size();
}

Value iterate(const Value& value) {
  List items;
  if (value.is(Kind::generator)) {
    const List& source = value.items();
    while (source.taken < source.size()) items.add(source[source.taken++]);
  } else if (value.has_items()) {
    return value;
  } else if (value.is(Kind::dict)) {
    for (const auto& entry : value.dict()) items.add(entry.first);
  } else if (value.is(Kind::string)) {
    for (const Char c : Chars(value.text().view())) items.add(value.text().slice(c.begin, c.end));
  } else if (!value.is(Kind::undefined)) {
    value.mismatch("something to loop over");
  }
  return items;
}

List pairs(const Dict& dict) {
  List items;
  for (const auto& [key, value] : dict) items.add(Value(List{key, value}, Kind::tuple));
  return items;
}

List reversed(const List& items) {
  List result;
  for (std::size_t i = items.size(); i > 0; --i) result.add(items[i - 1]);
  return result;
}

}  // namespace reprise::jinja
