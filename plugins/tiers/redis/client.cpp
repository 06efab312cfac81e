#include "client.hpp"

#include <sys/time.h>

#include <reprise/error.hpp>
#include <thread>
#include <utility>

namespace reprise::redis {
namespace {

/// After a failure, calls fail at once for this many times as long as it took, or until the server
/// is seen to answer. So a server that hangs delays few requests, and one that merely restarts is
/// tried again at once.
constexpr int kRestFactor = 5;
constexpr std::chrono::milliseconds kWatchPause(20);

class Broken : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::vector<Reply> converse(redisContext& connection, const std::vector<Command>& commands) {
  for (const Command& command : commands) {
    std::vector<const char*> words;
    std::vector<std::size_t> lengths;
    for (const std::string_view word : command) {
      words.push_back(word.data());
      lengths.push_back(word.size());
    }
    redisAppendCommandArgv(&connection, static_cast<int>(words.size()), words.data(),
                           lengths.data());
  }
  std::vector<Reply> replies;
  while (replies.size() < commands.size()) {
    void* reply = nullptr;
    errno = 0;
    if (redisGetReply(&connection, &reply) != REDIS_OK) {
      throw Broken(errno == EAGAIN ? "it timed out" : connection.errstr);
    }
    replies.emplace_back(static_cast<redisReply*>(reply));
  }
  return replies;
}

void throw_if_refused(const redisReply& reply, const Address& address) {
  if (reply.type != REDIS_REPLY_ERROR) return;
  const std::string text(reply.str, reply.len);
  if (text.starts_with("OOM")) {
    throw sdk::Failure(
        address.shown() + " is full; raise its maxmemory, or lower plugin.redis.size",
        REPRISE_FULL);
  }
  // A new connection may reach the server that has taken its place.
  if (text.starts_with("READONLY") || text.starts_with("LOADING") || text.starts_with("MISCONF"))
    throw Broken(text);
  throw sdk::Failure(address.shown() + " answers \"" + text +
                     "\"; check plugin.redis.url and plugin.redis.password");
}

}  // namespace

Client::Connection Client::connect() const {
  const timeval limit{timeout_.count() / 1000,
                      static_cast<suseconds_t>(timeout_.count() % 1000 * 1000)};
  Connection connection(address_.socket.empty()
                            ? redisConnectWithTimeout(address_.host.c_str(), address_.port, limit)
                            : redisConnectUnixWithTimeout(address_.socket.c_str(), limit),
                        redisFree);
  if (!connection) throw std::bad_alloc();
  if (connection->err != 0 || redisSetTimeout(connection.get(), limit) != REDIS_OK) {
    throw Broken(connection->errstr);
  }
  std::vector<Command> opening;
  if (!address_.user.empty()) {
    opening.push_back({"AUTH", address_.user, address_.password});
  } else if (!address_.password.empty()) {
    opening.push_back({"AUTH", address_.password});
  }
  const std::string database = std::to_string(address_.database);
  if (address_.database != 0) opening.push_back({"SELECT", database});
  for (const Reply& reply : converse(*connection, opening)) throw_if_refused(*reply, address_);
  return connection;
}

std::vector<Reply> Client::run_connected(const std::vector<Command>& commands) {
  Connection connection(nullptr, redisFree);
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  std::vector<Reply> replies;
  const Clock::time_point start = Clock::now();
  try {
    if (connection) replies = converse(*connection, commands);
  } catch (const Broken&) {
    // The server may have closed it while it lay idle, and be well.
    if (Clock::now() - start >= timeout_ / 2) throw;
    connection.reset();
  }
  if (!connection) {
    connection = connect();
    replies = converse(*connection, commands);
  }
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(connection));
  return replies;
}

void Client::note_outage(const std::string& cause, Clock::duration wasted) {
  const std::lock_guard lock(mutex_);
  idle_.clear();
  outage_ = cause;
  next_try_ = Clock::now() + kRestFactor * std::min<Clock::duration>(wasted, timeout_);
  if (wasted < kWatchPause || std::exchange(is_watching_, true)) return;
  watch_ = std::async(std::launch::async, [this] { watch_for_return(); });
}

void Client::watch_for_return() {
  while (true) {
    bool answers = true;
    try {
      const Connection connection = connect();
      throw_if_refused(*converse(*connection, {{"PING"}}).front(), address_);
    } catch (const std::exception&) {
      answers = false;
      std::this_thread::sleep_for(kWatchPause);
    }
    const std::lock_guard lock(mutex_);
    if (answers) next_try_ = {};
    is_watching_ = Clock::now() < next_try_;
    if (!is_watching_) return;
  }
}

Client::~Client() {
  const std::lock_guard lock(mutex_);
  next_try_ = {};
}

std::vector<Reply> Client::run(const std::vector<Command>& commands) {
  const Clock::time_point start = Clock::now();
  if (const std::lock_guard lock(mutex_); start < next_try_) throw sdk::Failure(outage_);
  try {
    std::vector<Reply> replies = run_connected(commands);
    for (const Reply& reply : replies) throw_if_refused(*reply, address_);
    return replies;
  } catch (const Broken& broken) {
    const std::string cause = "cannot reach " + address_.shown() + " (" + broken.what() +
                              "); check that it runs, and plugin.redis.url";
    note_outage(cause, Clock::now() - start);
    throw sdk::Failure(cause);
  }
}

}  // namespace reprise::redis
