// The filters on strings, numbers and any value.
#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <optional>
#include "core/lib/jinja/access.hpp"
#include "core/lib/jinja/builtin.hpp"
#include "core/lib/jinja/format.hpp"
#include "core/lib/jinja/operators.hpp"
#include "core/lib/jinja/print.hpp"
#include "core/lib/jinja/strings.hpp"
#include "core/lib/jinja/unicode.hpp"

namespace reprise::jinja {
namespace {

template <Case target>
Value recased(const Call& call) {
  return call.like_self(change_case(to_text(call.self), target));
}

// Unlike the method, the filter starts a word only after space, a hyphen or an opening bracket.
Value title(const Call& call) {
  const Text text = to_text(call.self);
  Text result;
  std::size_t begin = 0;
  for (const Char c : Chars(text.view())) {
    const bool opens = std::string_view("-({[<").find(text.view()[c.begin]) != kNotFound;
    if (!opens && !is_space(c.code) && c.end < text.size()) continue;
    const std::size_t second = char_at(text.view(), begin).end;
    result.append(change_case(text.slice(begin, second), Case::upper));
    result.append(change_case(text.slice(second, c.end), Case::lower));
    begin = c.end;
  }
  return result;
}

Value center(const Call& call) {
  return call.like_self(pad(to_text(call.self), call.get(0, 80).integer(), Side::both, Text(" ")));
}

Value trim(const Call& call) {
  return call.like_self(strip(to_text(call.self), Side::both, call.get(0)));
}

Value replaced(const Call& call) {
  return replace(to_text(call.self), to_text(call[0]), to_text(call[1]),
                 call.has(2) ? call[2].integer() : -1);
}

Text indentation(const Value& width) {
  return width.is(Kind::string) ? width.text() : repeat(Text(" "), width.integer());
}

Value indent(const Call& call) {
  const Text margin = indentation(call.get(0, 4));
  const Text text = Text(call.self.text()).append("\n");
  const List lines = split_lines(text, false);
  const List ended = split_lines(text, true);
  Text result = call.flag(1) ? margin : Text();
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) {
      result.append("\n", ended[i - 1].text().literal_at(lines[i - 1].text().size()));
      if (call.flag(2) || lines[i].truthy()) result.append(margin);
    }
    result.append(lines[i].text());
  }
  return call.like_self(result);
}

Value truncate(const Call& call) {
  const Value end = call.get(2, Text("..."));
  const double longest = call.get(0, 255).real();
  const double kept = longest - static_cast<double>(length(end));
  if (kept < 0) fail("truncate cannot keep fewer characters than its ending has");
  const double leeway = call.has(3) ? call[3].real() : 5;
  if (static_cast<double>(length(call.self)) <= longest + leeway) return call.self;
  Text text = get_slice(call.self, 0, whole_part(kept), Value::none()).text();
  if (!call.flag(1)) text = text.slice(0, text.view().rfind(' '));
  return text.append(end.text());
}

Value word_count(const Call& call) {
  const Text text = to_text(call.self);
  std::size_t count = 0;
  bool inside = false;
  for (const Char c : Chars(text.view())) {
    const bool in_word = is_letter(c.code) || is_number(c.code) || c.code == '_';
    if (in_word && !inside) ++count;
    inside = in_word;
  }
  return count;
}

Value format(const Call& call) {
  const auto& [positional, named] = call.arguments;
  if (!positional.empty() && !named.empty()) fail("format cannot mix named and other values");
  if (!named.empty()) return format_percent(to_text(call.self), make_dict(call.arguments));
  List values;
  for (const Value& value : positional) values.add(value);
  return format_percent(to_text(call.self), Value(std::move(values), Kind::tuple));
}

// transformers replaces Jinja's own filter with json.dumps.
Value json(const Call& call) {
  JsonStyle style{.ensure_ascii = call.flag(0), .sort_keys = call.flag(3)};
  if (call.has(1)) {
    style.indent = indentation(call[1]);
    style.item_separator = Text(",");
  }
  if (call.has(2)) {
    const Value separators = iterate(call[2]);
    if (separators.items().size() != 2) fail("tojson needs two separators");
    style.item_separator = separators.items()[0].text();
    style.key_separator = separators.items()[1].text();
  }
  return to_json(call.self, style);
}

Value with_default(const Call& call) {
  const bool missing = call.self.is(Kind::undefined) || (call.flag(1) && !call.self.truthy());
  return missing ? call.get(0, Text()) : call.self;
}

/// A number as C reads it: without the space around it and the underscores between its digits.
std::string numeral(const Text& text) {
  const Text bare = strip(text, Side::both);
  Budget::spend(bare.size() / 4);
  std::string result(bare.view());
  if (!result.starts_with('_') && !result.ends_with('_') && result.find("__") == kNotFound) {
    std::erase(result, '_');
  }
  return result;
}

std::optional<Value> read_real(const Value& value) {
  if (value.is_number() || value.is(Kind::undefined)) {
    return Value(value.real()).marked(value.from_request());
  }
  if (!value.is(Kind::string)) return {};
  const std::string digits = numeral(value.text());
  if (digits.empty() || digits.find_first_of("xX(") != kNotFound) return {};
  char* end = nullptr;
  const double number = std::strtod(digits.c_str(), &end);
  if (end != digits.c_str() + digits.size()) return {};
  return Value(number).marked(value.text().any_literal());
}

Value to_integer(const Call& call) {
  if (call.self.is_integer()) return Value(call.self.integer()).marked(call.self.from_request());
  const std::int64_t base = call.get(1, 10).integer();
  if (call.self.is(Kind::string) && base >= 2 && base <= 36) {
    std::string digits = numeral(call.self.text());
    if ((base == 2 && digits.starts_with("0b")) || (base == 8 && digits.starts_with("0o"))) {
      digits.erase(0, 2);
    }
    char* end = nullptr;
    errno = 0;
    const long long number = std::strtoll(digits.c_str(), &end, static_cast<int>(base));
    if (!digits.empty() && end == digits.c_str() + digits.size()) {
      if (errno == ERANGE) over_limit("an integer", 64, "bits");
      return Value(number).marked(call.self.text().any_literal());
    }
  }
  const std::optional<Value> real = read_real(call.self);
  if (!real || !std::isfinite(real->real())) return call.get(0, 0);
  return Value(whole_part(*real)).marked(real->from_request());
}

Value absolute(const Call& call) {
  return operate(Operator::multiply, call.self, std::signbit(call.self.real()) ? -1 : 1);
}

Value rounded(const Call& call) {
  const auto digits =
      static_cast<int>(std::clamp<std::int64_t>(call.get(0, 0).integer(), -300, 300));
  const Value method = call.get(1, Text("common"));
  const std::string_view way = method.text().view();
  const double scale = std::pow(10.0, std::abs(digits));
  const double number = call.self.real();
  const double scaled = digits < 0 ? number / scale : number * scale;
  const auto unscaled = [&](double whole) { return digits < 0 ? whole * scale : whole / scale; };
  Value result;
  if (way == "ceil" || way == "floor") {
    result = unscaled((way == "ceil" ? std::ceil(scaled) : std::floor(scaled)) + 0.0);
  } else if (way != "common") {
    fail("round knows the methods common, ceil and floor");
  } else if (digits < 0) {
    result = unscaled(std::nearbyint(scaled));
    if (call.self.is_integer()) result = whole_part(result);
  } else if (call.self.is_integer()) {
    result = call.self.integer();
  } else {
    // Scaling would round twice: 2.675 lies below its tie, and 267.5 on it.
    Budget::spend(digits);
    result = std::strtod(fmt::format("{:.{}f}", number, digits).c_str(), nullptr);
  }
  return result.marked(call.self.from_request());
}

Value escaped(const Call& call) { return Value::markup(escape(call.self)); }

constexpr Builtin kFilters[] = {
    {"abs", "", absolute},
    {"capitalize", "", recased<Case::capitalized>},
    {"center", "width", center},
    {"d", "default_value boolean", with_default},
    {"default", "default_value boolean", with_default},
    {"e", "", escaped},
    {"escape", "", escaped},
    {"float", "default", [](const Call& c) { return read_real(c.self).value_or(c.get(0, 0.0)); }},
    {"forceescape", "", [](const Call& c) { return Value::markup(escape(to_text(c.self))); }},
    {"format", "*", format},
    {"indent", "width first blank", indent},
    {"int", "default base", to_integer},
    {"lower", "", recased<Case::lower>},
    {"replace", "old new count", replaced},
    {"round", "precision method", rounded},
    {"safe", "", [](const Call& c) { return Value::markup(to_text(c.self)); }},
    {"string", "", [](const Call& c) { return c.like_self(to_text(c.self)); }},
    {"title", "", title},
    {"tojson", "ensure_ascii indent separators sort_keys", json},
    {"trim", "chars", trim},
    {"truncate", "length killwords end leeway", truncate},
    {"upper", "", recased<Case::upper>},
    {"wordcount", "", word_count},
};

constexpr Builtin kLeftOut[] = {{"attr"},   {"filesizeformat"}, {"groupby"},   {"pprint"},
                                {"random"}, {"slice"},          {"striptags"}, {"urlencode"},
                                {"urlize"}, {"wordwrap"},       {"xmlattr"}};

Value generator(List items) { return {std::move(items), Kind::generator}; }

/// Follows a path such as "function.name" or "0.role". A path of none leads to `item` itself.
Value follow(Value item, const Value& path, const Value& fallback = Value::none()) {
  Budget::spend();
  if (path.is(Kind::none)) return item;
  const List parts =
      path.is(Kind::string) ? split(path.text(), Text("."), -1, Side::left) : List{path};
  for (const Value& part : parts) {
    const bool index = part.is(Kind::string) && part.truthy() &&
                       part.text().view().find_first_not_of("0123456789") == kNotFound;
    item = get_item(item, index ? (*find_filter("int"))(part) : part);
    if (item.is(Kind::undefined) && !fallback.is(Kind::none)) item = fallback;
  }
  return item;
}

Value sort_key(const Value& item, const Value& path, bool case_sensitive) {
  Value key = follow(item, path);
  if (key.is(Kind::string) && !case_sensitive) return change_case(key.text(), Case::lower);
  return key;
}

Value sort(const Call& call) {
  const List paths = call.get(2).is(Kind::string) ? split(call[2].text(), Text(","), -1, Side::left)
                                                  : List{call.get(2)};
  const Value all = iterate(call.self);
  List keys;
  for (const Value& item : all.items()) {
    List key;
    for (const Value& path : paths) key.add(sort_key(item, path, call.flag(1)));
    keys.add(std::move(key));
  }
  return sorted(all.items(), keys, call.flag(0));
}

Value sort_dict(const Call& call) {
  const bool by_key = !call.has(1) || call[1] == Text("key");
  if (!by_key && call[1] != Text("value")) fail("dictsort sorts by key or by value");
  const List entries = pairs(call.self.dict());
  List keys;
  for (const Value& entry : entries) keys.add(sort_key(entry, by_key ? 0 : 1, call.flag(0)));
  return sorted(entries, keys, call.flag(2));
}

Value unique(const Call& call) {
  const Value all = iterate(call.self);
  Dict seen;
  List kept;
  for (const Value& item : all.items()) {
    seen.set(sort_key(item, call.get(1), call.flag(0)), {});
    if (seen.size() > kept.size()) kept.add(item);
  }
  return generator(std::move(kept));
}

template <Operator beats>
Value extreme(const Call& call) {
  const Value all = iterate(call.self);
  Value best;
  Value best_key;
  for (std::size_t i = 0; i < all.items().size(); ++i) {
    Value key = sort_key(all.items()[i], call.get(1), call.flag(0));
    if (i > 0 && !operate(beats, key, best_key).truthy()) continue;
    best = all.items()[i];
    best_key = std::move(key);
  }
  return best;
}

Value sum(const Call& call) {
  const Value all = iterate(call.self);
  Value total = call.get(1, 0);
  for (const Value& item : all.items()) {
    total = operate(Operator::add, total, follow(item, call.get(0)));
  }
  return total;
}

Value joined_items(const Call& call) {
  const Value all = iterate(call.self);
  const Text separator = to_text(call.get(0, Text()));
  Text result;
  for (std::size_t i = 0; i < all.items().size(); ++i) {
    if (i > 0) result.append(separator);
    result.append(to_text(follow(all.items()[i], call.get(1))));
  }
  return result;
}

/// The arguments that map and select pass on: all but the first `skipped`.
Arguments passed_on(const Call& call, std::size_t skipped) {
  Arguments rest;
  const auto& [positional, named] = call.arguments;
  for (std::size_t i = skipped; i < positional.size(); ++i) rest.positional.add(positional[i]);
  for (const auto& [name, value] : named) rest.named.set(name, value);
  return rest;
}

Value map(const Call& call) {
  List results;
  if (!call.self.truthy()) return generator(std::move(results));
  const Value all = iterate(call.self);
  if (call.arguments.positional.empty()) {
    static constexpr Builtin kByAttribute{"map", "attribute default"};
    const Call named(kByAttribute, call.self, call.arguments);
    for (const Value& item : all.items()) results.add(follow(item, named[0], named.get(1)));
  } else {
    const std::string_view name = call[0].text().view();
    const Builtin& filter = require(find_filter(name), "filter", name);
    const Arguments rest = passed_on(call, 1);
    for (const Value& item : all.items()) results.add(filter(item, rest));
  }
  return generator(std::move(results));
}

template <bool wanted, bool by_attribute>
Value select(const Call& call) {
  List kept;
  if (!call.self.truthy()) return generator(std::move(kept));
  const Value path = by_attribute ? call[0] : Value::none();
  const std::size_t test_at = by_attribute ? 1 : 0;
  const Builtin* test = nullptr;
  if (call.has(test_at)) {
    const std::string_view name = call[test_at].text().view();
    test = &require(find_test(name), "test", name);
  }
  const Arguments rest = passed_on(call, test_at + 1);
  const Value all = iterate(call.self);
  for (const Value& item : all.items()) {
    const Value subject = follow(item, path);
    if ((test != nullptr ? (*test)(subject, rest) : subject).truthy() == wanted) kept.add(item);
  }
  return generator(std::move(kept));
}

Value batch(const Call& call) {
  const Value all = iterate(call.self);
  const List& items = all.items();
  if (call[0].integer() < 1) fail("a batch needs at least one item");
  const auto size = static_cast<std::size_t>(call[0].integer());
  List rows;
  for (std::size_t next = 0; next < items.size();) {
    List row;
    while (row.size() < size && next < items.size()) row.add(items[next++]);
    while (row.size() < size && call.has(1)) row.add(call[1]);
    rows.add(std::move(row));
  }
  return generator(std::move(rows));
}

Value first(const Call& call) {
  if (call.self.is(Kind::string)) return get_item(call.self, 0);
  if (call.self.is(Kind::generator)) {
    const List& items = call.self.items();
    return items.taken < items.size() ? items[items.taken++] : Value();
  }
  const Value all = iterate(call.self);
  return all.truthy() ? all.items()[0] : Value();
}

Value last(const Call& call) {
  if (call.self.is(Kind::string)) return get_item(call.self, -1);
  const Value all = iterate(call.self);
  return all.truthy() ? all.items()[all.items().size() - 1] : Value();
}

Value reverse(const Call& call) {
  if (call.self.is(Kind::string)) return get_slice(call.self, Value::none(), Value::none(), -1);
  return {reversed(iterate(call.self).items()),
          call.self.is(Kind::generator) ? Kind::list : Kind::generator};
}

Value list(const Call& call) {
  Value all = iterate(call.self);
  if (all.is(Kind::list)) return all;
  List items;
  for (const Value& item : all.items()) items.add(item);
  return items;
}

Value entries(const Call& call) {
  return generator(call.self.is(Kind::undefined) ? List() : pairs(call.self.dict()));
}

Value size(const Call& call) { return length(call.self); }

constexpr Builtin kSequenceFilters[] = {
    {"batch", "linecount fill_with", batch},
    {"count", "", size},
    {"dictsort", "case_sensitive by reverse", sort_dict},
    {"first", "", first},
    {"items", "", entries},
    {"join", "d attribute", joined_items},
    {"last", "", last},
    {"length", "", size},
    {"list", "", list},
    {"map", "*", map},
    {"max", "case_sensitive attribute", extreme<Operator::greater>},
    {"min", "case_sensitive attribute", extreme<Operator::less>},
    {"reject", "*", select<false, false>},
    {"rejectattr", "*", select<false, true>},
    {"reverse", "", reverse},
    {"select", "*", select<true, false>},
    {"selectattr", "*", select<true, true>},
    {"sort", "reverse case_sensitive attribute", sort},
    {"sum", "attribute start", sum},
    {"unique", "case_sensitive attribute", unique},
};

}  // namespace

const Builtin* find_filter(std::string_view name) {
  if (const Builtin* filter = find_in(kFilters, name)) return filter;
  if (const Builtin* filter = find_sequence_filter(name)) return filter;
  return find_in(kLeftOut, name);
}

const Builtin* find_sequence_filter(std::string_view name) {
  return find_in(kSequenceFilters, name);
}

List sorted(const List& items, const List& keys, bool descending) {
  std::vector<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
    return operate(descending ? Operator::greater : Operator::less, keys[a], keys[b]).truthy();
  });
  List result;
  for (const std::size_t index : order) result.add(items[index]);
  return result;
}

}  // namespace reprise::jinja
