#include "core/lib/base/log.hpp"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <array>
#include <mutex>
#include <utility>

#include "core/lib/base/progress.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::log {
namespace {

std::mutex capture_mutex;
std::vector<std::string>* captured = nullptr;

spdlog::logger& logger() {
  static const auto instance = [] {
    auto made = spdlog::stderr_color_mt("reprise");
    made->set_pattern("%H:%M:%S %^%-7l%$ %v");
    return made;
  }();
  return *instance;
}

spdlog::level::level_enum convert(Level level) {
  constexpr std::array levels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                 spdlog::level::err};
  return levels.at(static_cast<std::size_t>(level));
}

}  // namespace

void set_level(Level level) { logger().set_level(convert(level)); }

bool is_shown(Level level) { return logger().should_log(convert(level)); }

void write(Level level, std::string_view line) {
  if (const std::lock_guard lock(capture_mutex); captured != nullptr) {
    if (level >= Level::warning) captured->emplace_back(line);
    return;
  }
  if (!is_shown(level)) return;
  const ByteProgress::Hidden bar;
  logger().log(convert(level), printable(line));
}

Capture::Capture() {
  const std::lock_guard lock(capture_mutex);
  outer_ = std::exchange(captured, &lines_);
}

Capture::~Capture() {
  const std::lock_guard lock(capture_mutex);
  captured = outer_;
}

std::vector<std::string> Capture::warnings() const {
  const std::lock_guard lock(capture_mutex);
  return lines_;
}

}  // namespace reprise::log
