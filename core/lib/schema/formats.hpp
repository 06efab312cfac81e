// The values of the keyword `format`: JSON Schema's own, and those that pydantic and zod write.
#pragma once

#include <optional>
#include <string_view>

namespace reprise::schema {

/// An anchored regular expression for the strings of a format, in the spelling that all readers of
/// that format take. It is empty for a format that rules out no string, such as "password", and
/// there is none for a format that is not known.
std::optional<std::string_view> pattern_of_format(std::string_view format);

}  // namespace reprise::schema
