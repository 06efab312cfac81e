// From an HTTP request to the adapter that answers it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "core/chat/service/service.hpp"
#include "core/server/guards.hpp"
#include "core/server/request_memory.hpp"
#include "core/server/route.hpp"

namespace reprise {

/// Puts every request through the guards, then hands it to its route. /health and /metrics are its
/// own.
class Router : public http::Handler {
 public:
  /// `error_shape` is for paths that no route has.
  Router(Guards guards, std::vector<Route> routes, ErrorShape error_shape);

  /// Until this is called, requests get 503. The service must outlive the http::Server.
  void open(const Service& service);
  /// Gives requests 503 again, and waits until no route is running. Then the service may be
  /// stopped; replies on their way use its pipeline until the http::Server has ended.
  void close();

  std::optional<http::Response> screen(const http::Request& head) override;
  std::optional<http::Response> admit(http::Request& head, std::uint64_t body_bytes) override;
  void handle(http::Request request, const std::shared_ptr<http::Responder>& responder) override;
  http::Response refusal(const http::Request& head, int status,
                         const std::string& message) override;
  http::Headers common_headers(const http::Request& head) override;

 private:
  /// Runs `task` unless the server is closed, and keeps it open meanwhile.
  bool with_service(const std::function<void(const Service&)>& task);
  void if_possible(const std::function<void(Engine&)>& task);
  /// Throws ApiError if the server is closed.
  ServiceStatus status(std::string_view owner);
  /// Sends a refusal for whatever the route throws.
  void answer(const Route& route, const http::Request& request,
              const std::shared_ptr<http::Responder>& responder, const CancelFlag& hung_up,
              const std::shared_ptr<EarlyStream>& early_stream);
  const Route* find(const http::Request& head) const;
  ErrorShape error_shape_for(const http::Request& head) const;
  std::optional<Refusal> check_route(const http::Request& head) const;
  std::optional<Refusal> check_ready() const;
  http::Response bare_health() const;
  http::Response refuse(const http::Request& head, const Refusal& refusal) const;

  const Guards guards_;
  std::vector<Route> routes_;
  const ErrorShape error_shape_;
  RequestMemory room_;
  std::atomic<int> optional_tasks_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable route_ended_;
  const Service* service_ = nullptr;
  std::size_t running_routes_ = 0;
  bool closed_ = false;
};

}  // namespace reprise
