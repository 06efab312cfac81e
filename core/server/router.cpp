#include "core/server/router.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "core/lib/base/json.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"
#include "core/server/dashboard.hpp"
#include "core/server/generation.hpp"
#include "core/server/health.hpp"
#include "core/server/metrics.hpp"

namespace reprise {
namespace {

/// No client waits for them, so nothing else bounds how many a paused tier gathers.
constexpr int kMostOptionalTasks = 16;
constexpr int kMostWaits = std::chrono::seconds(5) / http::kPauseForRoom;

bool is_at(const Route& route, std::string_view path) {
  const std::size_t open_end = route.path.find("{id}");
  if (open_end == route.path.npos) return route.path == path;
  return path.starts_with(route.path.substr(0, open_end));
}

/// The exception that is being handled, as the client should see it.
Refusal current_refusal() {
  try {
    throw;
  } catch (const ApiError& error) {
    return error.refusal();
  } catch (const PromptTooLong& error) {
    return {400, error.what(), "", "context_length_exceeded"};
  } catch (const Compressor::Abandoned&) {
    return shutting_down();
  } catch (const QueueFull& error) {
    return {429, error.what(), "", "queue_full"};
  } catch (const OverLimit& error) {
    return {429, error.what(), "", "memory_full"};
  } catch (const Error& error) {
    return {400, error.what()};
  } catch (const std::exception& error) {
    return {500, fmt::format("the server failed: {}", printable(error.what()))};
  }
}

}  // namespace

Router::Router(Guards guards, std::vector<Route> routes, ErrorShape error_shape)
    : guards_(std::move(guards)), routes_(std::move(routes)), error_shape_(error_shape) {
  const auto metrics = [this](const RouteCall& call) {
    call.responder->send(
        metrics_response(call.pipeline.model(), call.memory, status(kDefaultOwner)));
  };
  const auto health = [this](const RouteCall& call) {
    const std::string& owner = call.partition.owner();
    call.responder->send(health_response(call.pipeline.model(), call.memory, status(owner), owner));
  };
  routes_.push_back({"GET", "/metrics", metrics, error_shape});
  routes_.push_back({"GET", kHealthPath, health, error_shape});
}

void Router::open(const Service& service) {
  const std::lock_guard lock(mutex_);
  service_ = &service;
}

void Router::close() {
  std::unique_lock lock(mutex_);
  service_ = nullptr;
  closed_ = true;
  route_ended_.wait(lock, [this] { return running_routes_ == 0; });
}

std::optional<http::Response> Router::screen(const http::Request& head) {
  if (const auto foreign = guards_.check_source(head)) return refuse(head, *foreign);
  if (auto preflight = Guards::preflight(head)) return preflight;
  if (head.method == "GET") {
    if (auto file = dashboard_file(head.path)) return file;
  }
  const auto owner = guards_.identify(head);
  std::optional<Refusal> fault;
  if (const auto* stranger = std::get_if<Refusal>(&owner)) fault = *stranger;
  if (!fault) fault = check_route(head);
  if (!fault) fault = check_ready();
  if (fault && head.method == "GET" && head.path == kHealthPath) return bare_health();
  if (fault) return refuse(head, *fault);
  return std::nullopt;
}

std::optional<http::Response> Router::admit(http::Request& head, std::uint64_t body_bytes) {
  // /metrics must answer most of all when there is no room.
  if (body_bytes == 0) return std::nullopt;
  const std::lock_guard lock(mutex_);
  if (service_ == nullptr) return refuse(head, shutting_down());
  Ledger& ledger = *service_->memory().ledger;
  // What has made way for it must stay free until it is taken.
  const int waits = std::exchange(head.waits, 0);
  const std::shared_ptr<void> way = waits > 0 ? head.room : nullptr;
  head.room.reset();
  try {
    head.room = room_.to_hold(ledger, body_bytes);
    return std::nullopt;
  } catch (const ApiError& error) {
    if (error.refusal().status == 429 && waits < kMostWaits)
      head.room = room_.make_way(ledger, body_bytes);
    if (!head.room) return refuse(head, error.refusal());
    head.waits = waits + 1;
    return std::nullopt;
  }
}

void Router::handle(http::Request request, const std::shared_ptr<http::Responder>& responder) {
  const Route& route = *find(request);
  const auto hung_up = std::make_shared<std::atomic<bool>>(false);
  if (route.method == "GET") return answer(route, request, responder, hung_up, nullptr);

  responder->on_hang_up([hung_up] { *hung_up = true; });
  const auto held = std::make_shared<const http::Request>(std::move(request));
  std::shared_ptr<EarlyStream> early_stream;
  if (route.stream_shape != nullptr) {
    with_service([&](const Service& service) {
      early_stream =
          std::make_shared<EarlyStream>(responder, route.stream_shape(service.pipeline().model()));
      early_stream->start(held);
    });
  }
  responder->post_slow([this, &route, held, responder, hung_up, early_stream] {
    answer(route, *held, responder, hung_up, early_stream);
  });
}

void Router::answer(const Route& route, const http::Request& request,
                    const std::shared_ptr<http::Responder>& responder, const CancelFlag& hung_up,
                    const std::shared_ptr<EarlyStream>& early_stream) {
  try {
    const bool open = with_service([&](const Service& service) {
      Ledger::Charge work;
      if (route.method != "GET") work = room_.to_work(*service.memory().ledger, request.body);
      throw_if_hung_up(hung_up);
      const Partition partition(std::get<std::string>(guards_.identify(request)));
      route.answer({service.pipeline(), service.engine(), service.memory(), request, responder,
                    partition, hung_up, early_stream, std::bind_front(&Router::if_possible, this)});
    });
    if (!open) throw ApiError(shutting_down());
  } catch (const std::exception&) {
    if (*hung_up) {
      return log::info(fmt::format("dropped {} {}: the client left while it was prepared",
                                   route.method, route.path));
    }
    const Refusal refusal = current_refusal();
    http::Response response = refuse(request, refusal);
    if (early_stream) return early_stream->refuse(refusal, std::move(response));
    responder->send(std::move(response));
  }
}

ServiceStatus Router::status(std::string_view owner) {
  ServiceStatus result;
  if (!with_service([&](const Service& service) { result = service.status(owner); })) {
    throw ApiError(shutting_down());
  }
  return result;
}

void Router::if_possible(const std::function<void(Engine&)>& task) {
  const bool has_place = ++optional_tasks_ <= kMostOptionalTasks;
  const std::shared_ptr<void> place(nullptr, [this](void* /*none*/) { --optional_tasks_; });
  if (has_place) with_service([&](const Service& service) { task(service.engine()); });
}

bool Router::with_service(const std::function<void(const Service&)>& task) {
  std::unique_lock lock(mutex_);
  const Service* service = service_;
  if (service == nullptr) return false;
  ++running_routes_;
  lock.unlock();
  std::exception_ptr failure;
  try {
    task(*service);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  --running_routes_;
  route_ended_.notify_all();
  if (failure) std::rethrow_exception(failure);
  return true;
}

http::Response Router::refusal(const http::Request& head, int status, const std::string& message) {
  return refuse(head, {status, message});
}

http::Headers Router::common_headers(const http::Request& head) {
  http::Headers headers = guards_.cors_headers(head);
  const std::string id = new_id("req_");
  headers.insert(headers.end(), {{"request-id", id}, {"x-request-id", id}});
  return headers;
}

ErrorShape Router::error_shape_for(const http::Request& head) const {
  const Route* own = find(head);
  if (own != nullptr && own->error_shape != nullptr) return own->error_shape;
  for (const Route& route : routes_) {
    if (route.client_header.empty()) continue;
    if (head.path.starts_with(route.path) || !head.header(route.client_header).empty()) {
      return route.error_shape;
    }
  }
  return error_shape_;
}

const Route* Router::find(const http::Request& head) const {
  const Route* same_path = nullptr;
  for (const Route& route : routes_) {
    if (!is_at(route, head.path)) continue;
    if (route.method == head.method) return &route;
    same_path = &route;
  }
  return same_path;
}

std::optional<Refusal> Router::check_route(const http::Request& head) const {
  const Route* route = find(head);
  if (route == nullptr) {
    std::vector<std::string> known;
    known.reserve(routes_.size());
    for (const Route& each : routes_) known.push_back(fmt::format("{} {}", each.method, each.path));
    return Refusal{404, "there is no such route; use one of " + join(known)};
  }
  if (route->method != head.method) {
    return Refusal{405, fmt::format("{} takes only {}", route->path, route->method)};
  }
  const std::string_view encoding = head.header("Content-Encoding");
  if (!encoding.empty() && encoding != "identity") {
    return Refusal{415, fmt::format("Content-Encoding {} is not supported; send the body as it is",
                                    quote(encoding))};
  }
  return std::nullopt;
}

std::optional<Refusal> Router::check_ready() const {
  const std::lock_guard lock(mutex_);
  if (service_ != nullptr) return std::nullopt;
  if (closed_) return shutting_down();
  return Refusal{503, "the model is still loading; try again when /health answers 200", "",
                 "model_loading"};
}

http::Response Router::bare_health() const {
  const std::lock_guard lock(mutex_);
  if (service_ == nullptr) {
    return json_response(dump_json({{"status", closed_ ? "stopping" : "loading"}}), 503);
  }
  return json_response(dump_json({{"status", "ok"}}));
}

http::Response Router::refuse(const http::Request& head, const Refusal& refusal) const {
  // Agents often hide an error, so the console shows it. A query could hold a key, and is left out.
  log::write(refusal.code == "model_loading" ? log::Level::debug : log::Level::warning,
             fmt::format("refused {} {} with {}: {}", head.method.substr(0, 16), quote(head.path),
                         refusal.status, refusal.message));
  http::Response response = json_response(error_shape_for(head)(refusal), refusal.status);
  if (refusal.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (refusal.status == 405) response.headers.emplace_back("Allow", find(head)->method);
  if (refusal.status == 429 || refusal.status == 503) {
    response.headers.emplace_back("Retry-After", "1");
  }
  return response;
}

}  // namespace reprise
