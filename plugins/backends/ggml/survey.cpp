#include "survey.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <reprise/error.hpp>
#include <sstream>

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

namespace reprise::ggml {
namespace {

/// Metal compiles its kernels at the first start.
constexpr int kPatienceMilliseconds = 120'000;

std::string probe_program() {
  static const char anchor = 0;
  Dl_info plugin{};
  if (dladdr(&anchor, &plugin) == 0) throw sdk::Failure("the plugin cannot find its own file");
  return std::filesystem::path(plugin.dli_fname).replace_filename("ggml-probe");
}

/// Until the end of the pipe, or until it has been silent for too long.
std::string read_patiently(int pipe) {
  std::string text;
  for (pollfd waiting{pipe, POLLIN, 0};;) {
    char buffer[4096];
    const int ready = poll(&waiting, 1, kPatienceMilliseconds);
    const ssize_t count = ready > 0 ? read(pipe, buffer, sizeof buffer) : ready;
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return text;
    text.append(buffer, count);
  }
}

std::string output_of(std::string program, std::string name, std::string folder,
                      std::string device) {
  int ends[2];
  if (pipe(ends) != 0) throw sdk::Failure(std::string("no pipe: ") + std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  char* arguments[] = {program.data(), name.data(), folder.data(), device.data(), nullptr};
  pid_t child = 0;
  const int failure = posix_spawn(&child, program.c_str(), &actions, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string text = failure == 0 ? read_patiently(ends[0]) : "";
  close(ends[0]);
  if (failure != 0) {
    throw sdk::Failure("cannot start " + program + ": " + std::strerror(failure) +
                       "; it belongs beside the plugin, so build or copy it again");
  }
  kill(child, SIGKILL);
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  return text;
}

}  // namespace

Survey survey(const std::string& name, const Options& options) {
  const std::string program = probe_program();
  const std::string device = std::to_string(options.device);
  std::istringstream lines(output_of(program, name, options.library, device));
  std::vector<Card> cards;
  std::optional<std::size_t> chosen;
  std::string error;  // The first one of the trial; ggml follows it with places in its source.
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kMissingLine)) {
      throw sdk::Failure(line.substr(kMissingLine.size()), REPRISE_UNSUPPORTED);
    }
    if (line.starts_with(kCardLine)) {
      std::istringstream fields(line.substr(kCardLine.size()));
      Card& card = cards.emplace_back();
      fields >> card.total_bytes >> card.free_bytes >> card.integrated >> std::ws;
      std::getline(fields, card.name);
    }
    if (line == kListedLine) chosen = choose_card(name, cards, options.device);
    if (!chosen) continue;
    if (line == kComputedLine) return {*chosen, cards[*chosen]};
    if (line.starts_with(kErrorLine) && error.empty()) error = line.substr(kErrorLine.size());
  }
  const std::string command = program + " " + name + " " + options.library + " " + device;
  if (!chosen) {
    throw sdk::Failure("the driver crashed or hung while it listed its devices; to see why, run " +
                       command);
  }
  throw sdk::Failure(cards[*chosen].name + " fails a first op (" +
                     (error.empty() ? "the driver crashed or hung" : error) +
                     "); update its driver, or use a ggml that was built for this card. To see "
                     "more, run " +
                     command);
}

}  // namespace reprise::ggml
