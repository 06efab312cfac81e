// Python's string operations. Each byte of a result is literal if the byte it came from was.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/lib/jinja/value.hpp"

namespace reprise::jinja {

inline constexpr std::size_t kNotFound = std::string_view::npos;

enum class Side { left, right, both };

/// The byte where `needle` first occurs, or last if `from` is the right side; or kNotFound.
std::size_t search(std::string_view text, std::string_view needle, Side from = Side::left);

/// Removes any of the string `characters`, or white space if that is none.
Text strip(const Text& text, Side side, const Value& characters = Value::none());

/// Splits at the string `separator`, or at runs of white space if that is none. A negative `limit`
/// on the number of cuts is no limit.
List split(const Text& text, const Value& separator, std::int64_t limit, Side from);
List split_lines(const Text& text, bool keep_ends);

Text replace(const Text& text, const Text& old, const Text& with, std::int64_t limit);
Text repeat(const Text& text, std::int64_t count);

/// Adds `fill` on `side` until there are `width` characters.
Text pad(const Text& text, std::int64_t width, Side side, const Text& fill);

/// For HTML. Markup stays as it is.
Text escape(const Value& value);

}  // namespace reprise::jinja
