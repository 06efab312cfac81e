// Judges a finished value by a JSON Schema, with the keywords that no token mask can enforce too.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/lib/schema/references.hpp"

namespace reprise::schema {

/// Says where `value` first breaks the document's schema, such as `"/tags" breaks "uniqueItems"`.
/// Nothing if it meets it. A keyword that is unknown or malformed rules nothing out, and neither
/// does a format beside a pattern. The work is bounded: a value that would take more is a breach.
std::optional<std::string> find_breach(References& document, const Json& value);

/// Whether find_breach judges this keyword.
bool is_checked(std::string_view keyword);

/// Whether find_breach can read this regular expression.
bool is_regex(const std::string& pattern);

}  // namespace reprise::schema
