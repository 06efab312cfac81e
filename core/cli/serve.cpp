#include "core/cli/serve.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <optional>
#include <system_error>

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

/// Runs `start`, then waits for a signal. A second one has its usual effect.
void run_until_stopped(const std::function<void()>& start) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
  stop_pipe = ends[1];
  start();
  char byte = 0;
  while (read(ends[0], &byte, 1) < 0 && errno == EINTR) {
  }
  handle_stop_signals(SIG_DFL);
}

}  // namespace

int serve(const ServerSettings& settings, const std::function<std::unique_ptr<Service>()>& load) {
  handle_stop_signals(on_stop_signal);
  // The console may be a pipe whose reader leaves; the clients are still there.
  std::signal(SIGPIPE, SIG_IGN);

  const Guards guards(settings);
  const http::Address address = http::resolve(settings.host);
  guards.check_exposure(address);

  http::Limits limits;
  limits.heartbeat = settings.heartbeat;
  limits.connections += std::size_t{settings.slots} + settings.queue;
  // It outlasts the server's workers, which remember the last replies.
  std::unique_ptr<Service> service;
  Router router(guards, all_routes(settings), openai::error_json);
  const http::Server server(address, settings.port, limits, router);
  log::info(fmt::format("listening on {}", server.url()));

  service = load();
  run_until_stopped([&] {
    router.open(*service);
    log::info(fmt::format("ready: {} at {}/v1", service->pipeline().model().name, server.url()));
  });
  log::info("stopping");
  service->interrupt();
  router.close();
  service->stop();
  return 0;
}

}  // namespace reprise
