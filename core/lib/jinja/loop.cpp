#include "core/lib/jinja/loop.hpp"

namespace reprise::jinja {

std::optional<Value> Loop::item(std::size_t index) {
  if (finished_) fail("the variable loop is used after its loop has ended");
  const List& all = source_.items.items();
  if (!source_.accepts) return index < all.size() ? std::optional(all[index]) : std::nullopt;
  while (accepted_.size() <= index && examined_ < all.size()) {
    const std::size_t position = examined_++;
    if (source_.accepts(all[position])) accepted_.add(position);
  }
  return index < accepted_.size() ? std::optional(all[accepted_[index].integer()]) : std::nullopt;
}

std::size_t Loop::length() {
  item(SIZE_MAX);
  return source_.accepts ? accepted_.size() : source_.items.items().size();
}

std::optional<Value> Loop::visit(std::size_t index) {
  std::optional<Value> found = item(index);
  if (found) index_ = index;
  return found;
}

void Loop::finish() {
  finished_ = true;
  source_ = {};
  last_seen_ = {};
}

Value Loop::attribute(const Text& name) {
  const std::string_view word = name.view();
  if (word == "index0") return index_;
  if (word == "index") return index_ + 1;
  if (word == "first") return index_ == 0;
  if (word == "last") return !item(index_ + 1);
  if (word == "length") return length();
  if (word == "revindex") return length() - index_;
  if (word == "revindex0") return length() - index_ - 1;
  if (word == "depth0") return source_.depth;
  if (word == "depth") return source_.depth + 1;
  std::optional<Value> neighbour;
  if (word == "previtem" && index_ > 0) neighbour = item(index_ - 1);
  if (word == "nextitem") neighbour = item(index_ + 1);
  return neighbour.value_or(Value::undefined(name));
}

Value Loop::call(const Arguments& arguments) {
  if (!source_.recurse) fail("only a loop that is recursive, and running, can be called");
  if (arguments.positional.size() != 1) fail("a loop is called with one argument");
  return source_.recurse(arguments.positional[0]);
}

std::optional<Value> Loop::call_method(std::string_view name, const Arguments& arguments) {
  const List& values = arguments.positional;
  if (name == "cycle") {
    if (values.empty()) fail("loop.cycle needs values");
    return values[index_ % values.size()];
  }
  if (name != "changed" || finished_) return {};
  List copy;
  for (const Value& value : values) copy.add(value);
  const Value before = std::exchange(last_seen_, std::move(copy));
  return before != last_seen_;
}

}  // namespace reprise::jinja
