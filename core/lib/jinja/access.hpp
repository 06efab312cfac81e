// Taking values apart, as Jinja's sandbox does.
#pragma once

#include "core/lib/jinja/value.hpp"

namespace reprise::jinja {

/// `value.name`: a method if there is one, else an entry, else undefined.
Value get_attribute(const Value& value, const Text& name);

/// `value[key]`: an entry if there is one, else a method, else undefined.
Value get_item(const Value& value, const Value& key);

/// `value[start:stop:step]`, where each part is an integer or none.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

std::size_t length(const Value& value);

/// A value whose items() are what a loop over `value` visits. Uses a generator up.
Value iterate(const Value& value);

/// The (key, value) tuples.
List pairs(const Dict& dict);
List reversed(const List& items);

}  // namespace reprise::jinja
