// Python's two ways of formatting.
#pragma once

#include "core/lib/jinja/value.hpp"

namespace reprise::jinja {

/// `pattern % values`, where `values` is a tuple, a dict or a single value.
Text format_percent(const Text& pattern, const Value& values);

/// `pattern.format(...)`.
Text format_braces(const Text& pattern, const Arguments& arguments);

/// A real without its fraction. Fails if it needs over 64 bits.
std::int64_t whole_part(const Value& number);

}  // namespace reprise::jinja
