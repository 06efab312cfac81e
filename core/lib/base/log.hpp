// The console log, on standard error. Any thread may write.
#pragma once

#include <string>
#include <string_view>
#include <vector>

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

/// While one lives, the log writes nothing, and its warnings and errors are kept. One that is made
/// within another must end first, and keeps its lines to itself.
class Capture {
 public:
  Capture();
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  std::vector<std::string> warnings() const;

 private:
  mutable std::vector<std::string> lines_;
  std::vector<std::string>* outer_ = nullptr;
};

}  // namespace reprise::log
