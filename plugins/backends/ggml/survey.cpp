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

/// What the probe said before it ended.
struct Findings {
  std::vector<Card> cards;
  bool listed = false;
  bool computed = false;
  std::string error;  ///< The first of the last stage; ggml follows it with places in its source.
};

Findings read_findings(const std::string& output) {
  Findings found;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kMissingLine)) {
      throw sdk::Failure(line.substr(kMissingLine.size()), REPRISE_UNSUPPORTED);
    }
    if (line.starts_with(kUnloadableLine)) throw sdk::Failure(line.substr(kUnloadableLine.size()));
    if (line.starts_with(kCardLine)) {
      std::istringstream fields(line.substr(kCardLine.size()));
      Card& card = found.cards.emplace_back();
      fields >> card.total_bytes >> card.free_bytes >> card.integrated >> std::ws;
      std::getline(fields, card.name);
    } else if (line == kListedLine) {
      found.listed = true;
      if (!found.cards.empty()) found.error.clear();
    } else if (line == kComputedLine) {
      found.computed = true;
    } else if (line.starts_with(kErrorLine) && found.error.empty()) {
      found.error = line.substr(kErrorLine.size());
    }
  }
  return found;
}

}  // namespace

std::filesystem::path plugin_folder() {
  static const char anchor = 0;
  Dl_info plugin{};
  if (dladdr(&anchor, &plugin) == 0) throw sdk::Failure("the plugin cannot find its own file");
  return std::filesystem::path(plugin.dli_fname).parent_path();
}

Survey survey(const std::string& name, const Options& options) {
  const std::string program = plugin_folder() / "ggml-probe";
  const std::string device = std::to_string(options.device);
  const Findings found = read_findings(output_of(program, name, options.library, device));
  const std::string command = program + " " + name + " " + options.library + " " + device;
  if (!found.listed) {
    throw sdk::Failure("the driver crashed or hung while it listed its devices" +
                       (found.error.empty() ? "" : " (" + found.error + ")") +
                       "; to see why, run " + command);
  }
  if (found.cards.empty() && !found.error.empty()) {
    throw sdk::Failure("the driver does not start (" + found.error + "); check or update it");
  }
  const std::size_t index = choose_card(name, found.cards, options.device);
  if (found.computed) return {index, found.cards[index]};
  throw sdk::Failure(found.cards[index].name + " fails a first op (" +
                     (found.error.empty() ? "the driver crashed or hung" : found.error) +
                     "); update its driver, or use a ggml that was built for this card. To see "
                     "more, run " +
                     command);
}

}  // namespace reprise::ggml
