#include "core/engine/scheduler/request_log.hpp"

#include <fmt/format.h>

#include <cmath>
#include <string>
#include <utility>

namespace reprise {
namespace {

constexpr double kProgressSeconds = 3;
constexpr double kNotableWaitSeconds = 0.1;
constexpr std::size_t kMostTold = 256;

double seconds(Console::Time from, Console::Time to) {
  return std::chrono::duration<double>(to - from).count();
}

std::string speed(std::size_t tokens, double elapsed) {
  if (tokens == 0 || elapsed <= 0) return {};
  return fmt::format(" at {:.1f} tokens/s", static_cast<double>(tokens) / elapsed);
}

std::string rough_time(double time) {
  const auto whole = static_cast<std::uint64_t>(std::ceil(time));
  if (whole < 60) return fmt::format("{} s", whole);
  return fmt::format("{} min {} s", whole / 60, whole % 60);
}

std::string warnings_of(const Report& report, ToldWarnings& told) {
  if (told.size() > kMostTold) told.clear();
  std::string text;
  std::size_t repeated = 0;
  for (const std::string& warning : report.warnings) {
    if (told.insert(std::hash<std::string>()(warning)).second) {
      text += "; warning: " + warning;
    } else {
      ++repeated;
    }
  }
  return repeated == 0 ? text : fmt::format("{}; warnings as before: {}", text, repeated);
}

const char* name_of(ReplyEnd::Reason reason) {
  switch (reason) {
    case ReplyEnd::Reason::end_token:
      return "end token";
    case ReplyEnd::Reason::stop_string:
      return "stop string";
    case ReplyEnd::Reason::length:
      return "length";
    case ReplyEnd::Reason::cancelled:
      break;
  }
  return "cancelled";
}

}  // namespace

RequestLog::RequestLog(const Console& console, std::uint64_t number, Console::Time arrival,
                       Timings& timings)
    : console_(console), number_(number), timings_(timings), phase_start_(arrival) {}

void RequestLog::enter(Phase next) {
  const Console::Time now = console_.now();
  timings_.*std::exchange(phase_, next) += seconds(std::exchange(phase_start_, now), now);
}

std::string RequestLog::name() const {
  return number_ == 0 ? "read-ahead" : fmt::format("request {}", number_);
}

void RequestLog::started(std::size_t uncomputed) {
  last_progress_ = console_.now();
  to_prefill_ = uncomputed_at_progress_ = uncomputed;
}

void RequestLog::prefilled_down_to(std::size_t uncomputed) {
  const Console::Time now = console_.now();
  const double elapsed = seconds(last_progress_, now);
  if (uncomputed == 0 || elapsed < kProgressSeconds) return;
  // Prefill slows with depth, so the latest speed predicts better than the mean.
  const std::size_t lately = uncomputed_at_progress_ - uncomputed;
  const double left = elapsed * static_cast<double>(uncomputed) / static_cast<double>(lately);
  console_.write(log::Level::info, fmt::format("{}: reading, {} of {} tokens{}, about {} left",
                                               name(), to_prefill_ - uncomputed, to_prefill_,
                                               speed(lately, elapsed), rough_time(left)));
  last_progress_ = now;
  uncomputed_at_progress_ = uncomputed;
}

void RequestLog::preempted(std::size_t tokens) const {
  console_.write(log::Level::info,
                 fmt::format("{}: set aside at {} tokens until another request ends, as the pool "
                             "is full; more memory for it (memory.live) would spare it the wait",
                             name(), tokens));
}

void RequestLog::ended(const ReplyEnd& end, ToldWarnings& told) const {
  if (number_ == 0) {
    if (end.report.read == 0) return;
    const bool yielded = end.reason == ReplyEnd::Reason::cancelled;
    return console_.write(log::Level::info, fmt::format("{}: read {}{}", name(), end.report.read,
                                                        yielded ? ", then made way" : ""));
  }
  const Report& report = end.report;
  const Timings& time = report.timings;
  std::string line =
      fmt::format("request {}: prompt {}, reused {} ({}), read {}{}, wrote {}{} ({})", number_,
                  end.prompt_tokens, report.reused, report.source, report.read,
                  speed(report.read, time.prefill), end.reply_tokens,
                  speed(time.decoded(), time.decode), name_of(end.reason));
  if (report.drafted > 0)
    line += fmt::format("; accepted {} of {} drafts", report.accepted, report.drafted);
  if (report.compressed > 0) line += fmt::format("; compressed away {}", report.compressed);
  if (time.load >= kNotableWaitSeconds) line += fmt::format("; loaded in {:.1f} s", time.load);
  if (time.queue >= kNotableWaitSeconds) line += fmt::format("; waited {:.1f} s", time.queue);
  if (time.restore >= kNotableWaitSeconds)
    line += fmt::format("; restored in {:.1f} s", time.restore);
  if (report.miss) line += fmt::format("; miss {}: {}", report.miss->reason, report.miss->detail);
  line += warnings_of(report, told);
  console_.write(log::Level::info, line);
}

void RequestLog::failed(std::string_view message) const {
  console_.write(log::Level::error, fmt::format("{}: failed: {}", name(), message));
}

}  // namespace reprise
