// Numbers with units, as people write them.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

namespace reprise {

/// "8G", "8GB", "8 GiB", "1.5g" or plain bytes, in powers of 1024. Empty for anything else.
std::optional<std::uint64_t> parse_size(std::string_view text);

/// "60s", "500ms", "1.5 min", "2h" or "30d", up to a year; a plain number is seconds. Else empty.
std::optional<std::chrono::milliseconds> parse_duration(std::string_view text);

/// The number in "70%". Empty for anything else.
std::optional<double> parse_percentage(std::string_view text);

}  // namespace reprise
