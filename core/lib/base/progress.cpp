#include "core/lib/base/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

constexpr std::uint64_t kBarWidth = 20;

std::mutex bar_mutex;
std::string bar_on_screen;  // Guarded by bar_mutex.

/// Without wrapping, since only one row could be erased again.
void draw_bar(const std::string& text) {
  std::fputs(fmt::format("\r\x1b[K\x1b[?7l{}\x1b[?7h", text).c_str(), stderr);
}

void replace_bar(std::string text) {
  const std::lock_guard lock(bar_mutex);
  if (text != bar_on_screen) draw_bar(text);
  bar_on_screen = std::move(text);
}

}  // namespace

void ByteProgress::Share::join(const std::shared_ptr<ByteProgress>& whole, std::uint64_t bytes) {
  whole_ = whole;
  size_ = bytes;
  const std::lock_guard lock(whole->mutex_);
  whole->total_ += bytes;
}

void ByteProgress::Share::add(std::uint64_t bytes) {
  const auto whole = whole_.lock();
  if (whole) whole->add(std::min(bytes, size_ - std::min(size_, done_.fetch_add(bytes))));
}

ByteProgress::Hidden::Hidden() : lock_(bar_mutex) {
  if (!bar_on_screen.empty()) draw_bar("");
}

ByteProgress::Hidden::~Hidden() {
  if (!bar_on_screen.empty()) draw_bar(bar_on_screen);
}

ByteProgress::ByteProgress(std::string what, std::uint64_t total, std::uint64_t done)
    : what_(std::move(what)),
      is_bar_(isatty(STDERR_FILENO) != 0 && environment_variable("TERM") != "dumb"),
      total_(total),
      first_(done),
      done_(done) {}

ByteProgress::~ByteProgress() {
  if (is_bar_) replace_bar("");
}

void ByteProgress::update(std::uint64_t done, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  first_ = std::min(first_, done);
  done_ = std::min(done, total_);
  show(now);
}

void ByteProgress::add(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  done_ = std::min(done_ + bytes, total_);
  show(Clock::now());
}

void ByteProgress::report() const {
  const std::lock_guard lock(mutex_);
  if (total_ >= kSmallest) log::info(what_ + ": " + figures(Clock::now()));
}

void ByteProgress::show(Clock::time_point now) {
  using namespace std::chrono_literals;
  const auto waited = now - shown_at_;
  const bool is_due = is_bar_ ? waited >= 100ms || (done_ == total_ && shown_ < total_)
                              : waited >= (done_ >= shown_ + total_ / 10 ? 5s : 60s);
  if (!is_due || total_ < kSmallest || !log::is_shown(log::Level::info)) return;
  shown_ = done_;
  shown_at_ = now;
  if (!is_bar_) return log::info(what_ + ": " + figures(now));
  replace_bar(fmt::format("{} [{:<{}}] {}", what_, std::string(done_ * kBarWidth / total_, '#'),
                          kBarWidth, figures(now)));
}

std::string ByteProgress::figures(Clock::time_point now) const {
  const double seconds = std::max(std::chrono::duration<double>(now - start_).count(), 1e-6);
  const double rate = static_cast<double>(done_ - first_) / seconds;
  std::string text = fmt::format("{}% of {}, {}/s", done_ * 100 / total_, format_size(total_),
                                 format_size(static_cast<std::uint64_t>(rate)));
  if (done_ < total_ && rate > 0) {
    text += fmt::format(", {:.0f} s left", static_cast<double>(total_ - done_) / rate);
  }
  return text;
}

}  // namespace reprise
