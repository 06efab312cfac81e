// The plain values within a schema: names, constants and bounds.
#pragma once

#include <string>

#include "core/lib/base/json.hpp"
#include "core/lib/grammar/rules.hpp"

namespace reprise::grammar {

/// The Types that a value of `type` stands for; 0 if it is no such name.
unsigned type_named(const Json& name);

/// The one spelling that we allow: the fewest escapes, and 1 for 1.0.
std::string spell_scalar(const Json& value);
/// The same for a string, without its quotes.
std::string spell_name(const Json& name);

Scalar scalar_of(const Json& value);

/// The outermost number that a `lower` or an upper bound allows.
Fixed limit_of(const Json& bound, bool lower, bool exclusive);

}  // namespace reprise::grammar
