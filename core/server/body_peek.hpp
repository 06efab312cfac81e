// A look into a request's body before there is room to parse it. It builds no value and copies
// nothing long. The answers are those of a parser if the body is a JSON object; else they are any.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace reprise {

/// A name that is written with more bytes is no model's.
inline constexpr std::size_t kLongestModelName = 2048;

/// Whether it has `"stream": true`.
bool asks_for_stream(std::string_view body);

/// Its `model`, if that is a string. One that is too long is given by its start, as written.
std::optional<std::string> asked_model(std::string_view body);

}  // namespace reprise
