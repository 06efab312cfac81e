// The console log, on standard error. Any thread may write.
#pragma once

#include <string_view>

namespace reprise::log {

enum class Level { debug, info, warning, error };

void set_level(Level level);
bool is_shown(Level level);

/// Writes one line. Control characters are escaped, so users' text cannot forge a line.
void write(Level level, std::string_view line);

inline void debug(std::string_view line) { write(Level::debug, line); }
inline void info(std::string_view line) { write(Level::info, line); }
inline void warning(std::string_view line) { write(Level::warning, line); }
inline void error(std::string_view line) { write(Level::error, line); }

}  // namespace reprise::log
