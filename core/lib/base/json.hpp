// JSON from outside. Include <nlohmann/json.hpp> only where values are taken apart or built.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace reprise {

/// Keeps the order of keys, which shows in prompts. Looking a key up takes linear time.
using Json = nlohmann::ordered_json;

inline constexpr int kMaxJsonDepth = 128;

/// Parses in time close to linear, however many keys an object has. Throws Error, naming `what`
/// (such as "the request body") and the place, on bad JSON or nesting beyond kMaxJsonDepth.
/// Half a surrogate pair, as JavaScript leaves when it cuts a string, becomes U+FFFD.
Json parse_json(std::string_view text, std::string_view what);

/// Bytes that are not UTF-8 become U+FFFD. A negative `indent` gives one line.
std::string dump_json(const Json& value, int indent = -1);

}  // namespace reprise
