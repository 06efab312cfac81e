// From an HTTP request to the adapter that answers it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "core/chat/roster/roster.hpp"
#include "core/server/guards.hpp"
#include "core/server/request_memory.hpp"
#include "core/server/route.hpp"

namespace reprise {

/// Puts every request through the guards, waits for its model, and hands it to its route.
class Router : public http::Handler {
 public:
  /// `error_shape` is for paths that no route has. `trace` may be null.
  Router(Guards guards, std::vector<Route> routes, ErrorShape error_shape,
         std::shared_ptr<BlockTrace> trace = nullptr);

  /// Until this is called, requests get 503. The roster must outlive the http::Server.
  void open(Roster& roster);
  /// Gives requests 503 again, and waits until no route is running, so close the roster first. Then
  /// that may be stopped; replies on their way use its models until the http::Server has ended.
  void close();

  std::optional<http::Response> screen(const http::Request& head) override;
  std::optional<http::Response> admit(http::Request& head, std::uint64_t body_bytes) override;
  void handle(http::Request request, const std::shared_ptr<http::Responder>& responder) override;
  http::Response refusal(const http::Request& head, int status,
                         const std::string& message) override;
  http::Headers common_headers(const http::Request& head) override;

 private:
  /// One request, and the way back to its client.
  struct Exchange {
    const http::Request& request;
    std::shared_ptr<http::Responder> responder;
    CancelFlag hung_up;
    std::shared_ptr<EarlyStream> early_stream;
  };

  /// Runs `task` unless the server is closed, and keeps it open meanwhile.
  bool while_open(const std::function<void(Roster&)>& task);
  void if_possible(Engine& engine, const std::function<void(Engine&)>& task);
  /// Without a share for bodies, they are charged to the one model.
  void hold_on_model(Ledger& ledger, http::Request& head, std::uint64_t body_bytes);
  /// Waits for the request's model, and runs the route on it.
  void post(Roster& roster, const Route& route, const Exchange& exchange);
  /// Sends a refusal for whatever the route throws.
  void answer(const Route& route, const Exchange& exchange);
  const Route* find(const http::Request& head) const;
  ErrorShape error_shape_for(const http::Request& head) const;
  std::optional<Refusal> check_route(const http::Request& head) const;
  std::optional<Refusal> check_ready() const;
  http::Response bare_health() const;
  http::Response refuse(const http::Request& head, const Refusal& refusal) const;

  const Guards guards_;
  std::vector<Route> routes_;
  const ErrorShape error_shape_;
  const std::shared_ptr<BlockTrace> trace_;
  std::deque<RequestMemory> rooms_;  ///< One for each model.
  std::atomic<int> optional_tasks_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable route_ended_;
  Roster* roster_ = nullptr;
  std::size_t running_routes_ = 0;
  bool closed_ = false;
};

}  // namespace reprise
