// The global functions, except namespace(), which is the interpreter's.
#include <ctime>

#include "core/lib/jinja/access.hpp"
#include "core/lib/jinja/builtin.hpp"
#include "core/lib/jinja/print.hpp"

namespace reprise::jinja {
namespace {

Value range(const Call& call) {
  const std::int64_t stop = call[call.has(1) ? 1 : 0].integer();
  const std::int64_t step = call.get(2, 1).integer();
  if (step == 0) fail("the step of a range cannot be zero");
  List numbers;
  for (std::int64_t i = call.has(1) ? call[0].integer() : 0; step > 0 ? i < stop : i > stop;) {
    if (numbers.size() == kMaxRange) over_limit("a range", kMaxRange, "items");
    numbers.add(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return {std::move(numbers), Kind::range};
}

Value raise_exception(const Call& call) {
  throw Fault(Fault::Cause::refused, printable(to_text(call[0]).view().substr(0, 1000)));
}

Value strftime_now(const Call& call) {
  const Text& pattern = call[0].text();
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  // The full stop tells an empty result from one that did not fit.
  const std::string format = std::string(pattern.view()) + " .";
  std::array<char, 1024> result{};
  Budget::spend(100 + format.size());
  const std::size_t size = std::strftime(result.data(), result.size(), format.c_str(), &local);
  if (size < 2) over_limit("a date", result.size() - 3, "bytes");
  return Text({result.data(), size - 2}, pattern.any_literal());
}

constexpr Builtin kFunctions[] = {
    {"dict", "*", [](const Call& c) -> Value { return make_dict(c.arguments); }},
    {"raise_exception", "message", raise_exception},
    {"range", "start stop step", range},
    {"strftime_now", "format", strftime_now},
    {"cycler"},
    {"joiner"},
    {"lipsum"},
};

}  // namespace

const Builtin* find_function(std::string_view name) { return find_in(kFunctions, name); }

Dict make_dict(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fail("a dict is made from one value, or from named ones");
  Dict dict;
  for (const Value& source : arguments.positional) {
    const Value entries = source.is(Kind::dict) ? pairs(source.dict()) : iterate(source);
    for (const Value& entry : entries.items()) {
      const Value pair = iterate(entry);
      if (pair.items().size() != 2) entry.mismatch("a key with its value");
      dict.set(pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) dict.set(name, value);
  return dict;
}

}  // namespace reprise::jinja
