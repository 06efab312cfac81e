#include "core/cli/check/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <thread>
#include <utility>

#include "core/lib/base/error.hpp"
#include "core/lib/base/platform.hpp"

namespace reprise::check {
namespace {

/// Room for the reason of an abort, and for the backtrace that follows it.
constexpr std::size_t kKeptBytes = 6000;

[[noreturn]] void refuse_start() {
  throw Error(fmt::format("cannot start a process: {}; try again", std::strerror(errno)));
}

/// Programs that the child starts do not inherit it, so it ends when the child does.
std::array<int, 2> open_pipe() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) refuse_start();
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  return ends;
}

/// Returns false at the pipe's end.
bool read_more(int pipe, std::string& text) {
  std::array<char, 1 << 16> buffer;
  const ssize_t count = read(pipe, buffer.data(), buffer.size());
  if (count > 0) text.append(buffer.data(), count);
  return count > 0 || (count < 0 && errno == EINTR);
}

}  // namespace

void send_line(int descriptor, std::string line) {
  line += '\n';
  for (std::size_t done = 0; done < line.size();) {
    const ssize_t count = write(descriptor, &line[done], line.size() - done);
    if (count < 0 && errno != EINTR) _exit(1);
    if (count > 0) done += count;
  }
}

int take_line_to_parent() {
  const int descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  return descriptor;
}

Process::Process(std::vector<std::string> arguments, const Overrides& overrides, Output output) {
  arguments.insert(arguments.begin(), install_folder() / "bin/reprise");
  if (!overrides.profile.empty()) arguments.push_back("--profile=" + overrides.profile);
  for (const std::string& it : overrides.assignments) arguments.push_back("--set=" + it);
  std::vector<char*> words(arguments.size() + 1);
  std::ranges::transform(arguments, words.begin(), [](std::string& it) { return it.data(); });
  const std::array<int, 2> lines = open_pipe();
  const std::array<int, 2> kept = open_pipe();
  std::fflush(nullptr);
  id_ = fork();
  if (id_ < 0) refuse_start();
  if (id_ == 0) {
    if (output == Output::kept) dup2(kept[1], STDERR_FILENO);
    dup2(lines[1], STDOUT_FILENO);
    execv(words[0], words.data());
    fmt::print(stderr, "cannot start {}: {}\n", words[0], std::strerror(errno));
    _exit(1);
  }
  close(lines[1]);
  close(kept[1]);
  lines_pipe_ = lines[0];
  output_pipe_ = kept[0];
}

Process::~Process() {
  if (id_ > 0) end();
  close(lines_pipe_);
  if (output_pipe_ >= 0) close(output_pipe_);
}

std::optional<std::string> Process::next(Clock::time_point deadline) {
  while (id_ > 0) {
    if (const std::size_t length = lines_.find('\n'); length != std::string::npos) {
      std::string line = lines_.substr(0, length);
      lines_.erase(0, length + 1);
      return line;
    }
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) {
      end();
      break;
    }
    std::array<pollfd, 2> waiting{{{output_pipe_, POLLIN, 0}, {lines_pipe_, POLLIN, 0}}};
    poll(waiting.data(), waiting.size(), static_cast<int>(left.count()));
    // The output first, so that it is whole by the time of the line or the end that follows it.
    if (waiting[0].revents != 0) {
      read_output();
    } else if (waiting[1].revents != 0 && !read_more(lines_pipe_, lines_)) {
      const int status = end();
      fate_ = WIFSIGNALED(status)
                  ? fmt::format("it crashed: {}", strsignal(WTERMSIG(status)))
                  : fmt::format("it ended the process, with {}", WEXITSTATUS(status));
    }
  }
  return {};
}

void Process::read_output() {
  if (!read_more(output_pipe_, output_)) close(std::exchange(output_pipe_, -1));
  if (output_.size() <= kKeptBytes) return;
  const std::size_t line_end = output_.find('\n', output_.size() - kKeptBytes);
  output_.erase(0, line_end == std::string::npos ? line_end : line_end + 1);
}

/// A process that hangs inside the kernel's driver cannot be killed, and is left behind.
int Process::end() {
  using namespace std::chrono_literals;
  const pid_t id = std::exchange(id_, 0);
  kill(id, SIGKILL);
  int status = 0;
  for (const auto until = Clock::now() + 10s;
       waitpid(id, &status, WNOHANG) == 0 && Clock::now() < until;) {
    std::this_thread::sleep_for(1ms);
  }
  return status;
}

}  // namespace reprise::check
