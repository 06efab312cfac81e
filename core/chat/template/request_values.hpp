#pragma once

#include <string_view>

#include "core/lib/jinja/value.hpp"

namespace reprise::chat {

/// JSON from a request, in which every string, key and number is literal. Throws Error, naming
/// `what`, if it is not JSON.
jinja::Value parse_request_value(std::string_view json, std::string_view what);

}  // namespace reprise::chat
