// JSON reduced to what it means, so that two spellings of it compare equal.
#pragma once

#include <string>

#include "core/chat/reply/tool_schemas.hpp"

namespace reprise::transcript {

/// Without regard to the order of keys, spacing, escapes, or 5.0 for 5.
std::string canonical(const Json& value);

enum class LineEnds { as_written, trimmed };

/// Also without regard to members that have their default, and to quotes around a value whose type
/// the schema gives. Text that is not JSON stays as it is, and none at all is an empty object.
std::string canonical_arguments(const std::string& arguments, const reply::Schema& schema,
                                LineEnds line_ends);

}  // namespace reprise::transcript
