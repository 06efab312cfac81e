// The filters on lists and dicts. Those that are lazy in Jinja give a generator, which is always
// true, has no length and can be read once.
#include <algorithm>
#include <numeric>

#include "core/lib/jinja/access.hpp"
#include "core/lib/jinja/builtin.hpp"
#include "core/lib/jinja/operators.hpp"
#include "core/lib/jinja/print.hpp"
#include "core/lib/jinja/strings.hpp"
#include "core/lib/jinja/unicode.hpp"

namespace reprise::jinja {
namespace {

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
