#pragma once

#include <hiredis.h>

#include <chrono>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "address.hpp"

namespace reprise::redis {

using Command = std::vector<std::string_view>;

struct FreeReply {
  void operator()(redisReply* reply) const { freeReplyObject(reply); }
};
using Reply = std::unique_ptr<redisReply, FreeReply>;

/// Connections to one server, opened as they are needed. Any thread may call it.
class Client {
 public:
  Client(Address address, std::chrono::milliseconds timeout)
      : address_(std::move(address)), timeout_(timeout) {}
  Client(const Client&) = delete;
  /// Waits for one try to reach the server, at most.
  ~Client();

  const Address& address() const { return address_; }

  /// Sends the commands together, and returns a reply for each. They may be sent twice. Throws
  /// sdk::Failure, with REPRISE_FULL if the server is out of memory.
  std::vector<Reply> run(const std::vector<Command>& commands);

 private:
  using Clock = std::chrono::steady_clock;
  using Connection = std::unique_ptr<redisContext, void (*)(redisContext*)>;

  std::vector<Reply> run_connected(const std::vector<Command>& commands);
  Connection connect() const;
  /// Those that were kept are closed: after one has broken, the others will have too.
  void note_outage(const std::string& cause, Clock::duration wasted);
  /// Ends the rest after an outage as soon as the server answers again.
  void watch_for_return();

  const Address address_;
  const std::chrono::milliseconds timeout_;

  std::mutex mutex_;
  std::vector<Connection> idle_;
  Clock::time_point next_try_;
  std::string outage_;
  bool is_watching_ = false;
  std::future<void> watch_;  ///< Last, since its destructor waits for the thread.
};

}  // namespace reprise::redis
