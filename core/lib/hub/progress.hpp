// The progress of a download, for people.
#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>

#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::hub {

/// Shows one transfer on standard error: a bar on a terminal, and otherwise a line now and then.
class Progress {
 public:
  Progress(std::uint64_t done, std::uint64_t total) : first_(done), total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (drawn_) std::fputc('\n', stderr);
  }

  void update(std::uint64_t done) {
    const Clock::time_point now = Clock::now();
    const auto period = std::chrono::milliseconds(terminal_ ? 100 : 5000);
    if (total_ < kSmallest || (done < total_ && now - shown_ < period)) return;
    shown_ = now;
    first_ = std::min(first_, done);
    const double rate =
        static_cast<double>(done - first_) / std::chrono::duration<double>(now - start_).count();
    std::string text = fmt::format("{:3}% of {}, {}/s", done * 100 / total_, format_size(total_),
                                   format_size(static_cast<std::uint64_t>(rate)));
    if (done < total_ && rate > 0)
      text += fmt::format(", {:.0f} s left", static_cast<double>(total_ - done) / rate);
    if (!terminal_) return log::info(text);
    fmt::print(stderr, "\r[{:<{}}] {}\x1b[K", std::string(done * kWidth / total_, '#'), kWidth,
               text);
    drawn_ = true;
  }

  /// Files below this come and go without a word.
  static constexpr std::uint64_t kSmallest = 1 << 20;

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int kWidth = 30;

  std::uint64_t first_;
  std::uint64_t total_;
  bool terminal_ = isatty(STDERR_FILENO) != 0;
  bool drawn_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
};

}  // namespace reprise::hub
