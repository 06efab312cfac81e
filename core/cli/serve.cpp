#include "core/cli/serve.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <optional>
#include <system_error>
#include <thread>

#include "core/chat/roster/open_roster.hpp"
#include "core/lib/base/strings.hpp"
#include "core/server/block_trace.hpp"
#include "core/server/openai/replies.hpp"
#include "core/server/router.hpp"
#include "core/server/routes.hpp"

namespace reprise {
namespace {

/// Where a signal announces itself; negative while there is nothing to finish first.
std::atomic<int> stop_pipe = -1;

void on_stop_signal(int /*signal*/) {
  const int saved_errno = errno;
  const int descriptor = stop_pipe;
  // A load cannot be interrupted, and leaves nothing behind that the next start cannot resume.
  if (descriptor < 0 || write(descriptor, "", 1) != 1) _exit(0);
  errno = saved_errno;
}

void handle_stop_signals(void (*handler)(int)) {
  std::signal(SIGINT, handler);
  std::signal(SIGTERM, handler);
  // A closed terminal stops the server too, unless nohup started it.
  if (std::signal(SIGHUP, handler) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
}

/// From now on a signal is announced, and ends nothing. Returns the descriptor for `await_signal`.
int divert_signals() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
  stop_pipe = ends[1];
  return ends[0];
}

/// A second signal has its usual effect.
void await_signal(int descriptor) {
  char byte = 0;
  while (read(descriptor, &byte, 1) < 0 && errno == EINTR) {
  }
  handle_stop_signals(SIG_DFL);
}

std::string names_of(const Roster& roster) {
  std::vector<std::string> names;
  for (const Roster::Status& it : roster.status()) {
    if (it.state != Roster::State::failed) names.push_back(it.card.info.name);
  }
  return join(names);
}

}  // namespace

int serve(Runtime& runtime) {
  const ServerSettings& settings = runtime.settings.server;
  handle_stop_signals(on_stop_signal);
  // The console may be a pipe whose reader leaves; the clients are still there.
  std::signal(SIGPIPE, SIG_IGN);

  const Guards guards(settings);
  const http::Address address = http::resolve(settings.host);
  guards.check_exposure(address);

  http::Limits limits;
  limits.heartbeat = settings.heartbeat;
  limits.connections += (std::size_t{settings.slots} + settings.queue) * runtime.models.size();
  // It outlasts the server's workers, which remember the last replies.
  std::unique_ptr<Roster> roster;
  Router router(guards, all_routes(settings), openai::error_json,
                settings.trace.empty() ? nullptr : std::make_shared<BlockTrace>(settings.trace));
  const http::Server server(address, settings.port, limits, router);
  log::info(fmt::format("listening on {}", server.url()));

  roster = open_roster(runtime);
  const int signals = divert_signals();
  router.open(*roster);
  log::info(fmt::format("ready: {} at {}/v1", names_of(*roster), server.url()));
  // The loaded models' conversations are saved at once, even if this thread is loading another.
  std::thread stopper([&] {
    await_signal(signals);
    log::info("stopping");
    roster->close();
    router.close();
    roster->stop();
  });
  roster->run();
  stopper.join();
  return 0;
}

}  // namespace reprise
