// Reduces JSON to what it means, so that two spellings of it compare equal. The results are hashed
// into stored keys, so their form must not change. They are not JSON themselves.
#pragma once

#include <string>

#include "core/chat/reply/tool_schemas.hpp"

namespace reprise::transcript {

/// Returns a text that ignores the order of keys, spacing, escapes, and 5.0 for 5.
std::string canonical(const Json& value);

/// Whether spaces at the ends of lines in a string count, or are ignored.
enum class LineEnds { as_written, trimmed };

/// Does the same for a call's arguments, and also ignores members that have their schema's default
/// and quotes around a value whose type the schema gives. Text that is not JSON equals only itself,
/// and blank text equals the empty object.
std::string canonical_arguments(const std::string& arguments, const reply::Schema& schema,
                                LineEnds line_ends);

}  // namespace reprise::transcript
