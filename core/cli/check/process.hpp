// A child process for work that may crash or hang, which tells its parent of its progress in lines.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/config/sources.hpp"

namespace reprise::check {

/// Writes a line, which must hold no line break, to a parent. Ends the process if that is gone.
void send_line(int descriptor, std::string line);

/// For the child, before it loads a plugin. Returns the descriptor for send_line, and turns the
/// standard output to the standard error, so that what a plugin prints is not taken for a line.
int take_line_to_parent();

class Process {
 public:
  using Clock = std::chrono::steady_clock;
  /// What becomes of the child's standard output and standard error.
  enum class Output : std::uint8_t { to_stderr, kept };

  /// Starts this program anew, with these arguments and the profile and `--set` of `overrides`. A
  /// child that was only forked could use neither CUDA nor Metal. Throws Error if there can be
  /// none.
  Process(std::vector<std::string> arguments, const Overrides& overrides, Output output);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Kills the child.
  ~Process();

  /// Returns the child's next line. If it has ended or the deadline comes first, the child is
  /// killed and nothing is returned, now or later.
  std::optional<std::string> next(Clock::time_point deadline);

  /// After `next` has returned nothing: how the child ended by itself, such as "it crashed:
  /// Aborted". It is empty if the deadline came first.
  const std::string& fate() const { return fate_; }
  /// The last whole lines of the output that is kept, up to some kilobytes of them.
  const std::string& last_output() const { return output_; }

 private:
  void read_output();
  int end();

  pid_t id_ = 0;
  int lines_pipe_ = -1;
  int output_pipe_ = -1;
  std::string lines_;
  std::string output_;
  std::string fate_;
};

}  // namespace reprise::check
