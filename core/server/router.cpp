#include "core/server/router.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "core/chat/embed/embedder.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"
#include "core/server/body_peek.hpp"
#include "core/server/dashboard.hpp"
#include "core/server/generation.hpp"
#include "core/server/health.hpp"
#include "core/server/models.hpp"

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

/// A route for both kinds of model goes by the one that is named.
ModelKind kind_for(const Route& route, const Roster& roster,
                   const std::optional<std::string>& name) {
  if (!route.answer) return ModelKind::embedding;
  if (route.answer_embedder == nullptr) return ModelKind::chat;
  const std::optional<std::size_t> named = name ? roster.find(*name) : std::nullopt;
  return named || roster.size() == 1 ? roster.status()[named.value_or(0)].card.kind
                                     : ModelKind::chat;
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
  } catch (const RosterClosed&) {
    return shutting_down();
  } catch (const LoadFailed& error) {
    return {500, error.what(), "model", "model_load_failed"};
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

Router::Router(Guards guards, std::vector<Route> routes, ErrorShape error_shape,
               std::shared_ptr<BlockTrace> trace)
    : guards_(std::move(guards)),
      routes_(std::move(routes)),
      error_shape_(error_shape),
      trace_(std::move(trace)) {}

void Router::open(Roster& roster) {
  const std::lock_guard lock(mutex_);
  rooms_.resize(roster.size());
  roster_ = &roster;
}

void Router::close() {
  std::unique_lock lock(mutex_);
  roster_ = nullptr;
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
  if (roster_ == nullptr) return refuse(head, shutting_down());
  try {
    if (const std::optional<Commons>& commons = roster_->commons()) {
      head.room.reset();
      head.room = hold_body(*commons->bodies, body_bytes);
      return std::nullopt;
    }
    const Roster::Use only = roster_->peek(0);
    if (!only) return refuse(head, shutting_down());
    hold_on_model(*only->memory().ledger, head, body_bytes);
    return std::nullopt;
  } catch (const ApiError& error) {
    return refuse(head, error.refusal());
  }
}

void Router::hold_on_model(Ledger& ledger, http::Request& head, std::uint64_t body_bytes) {
  // What has made way for it must stay free until it is taken.
  const int waits = std::exchange(head.waits, 0);
  const std::shared_ptr<void> way = waits > 0 ? head.room : nullptr;
  head.room.reset();
  try {
    head.room = rooms_.front().to_hold(ledger, body_bytes);
  } catch (const ApiError& error) {
    if (error.refusal().status == 429 && waits < kMostWaits)
      head.room = rooms_.front().make_way(ledger, body_bytes);
    if (!head.room) throw;
    head.waits = waits + 1;
  }
}

void Router::handle(http::Request request, const std::shared_ptr<http::Responder>& responder) {
  const Route& route = *find(request);
  const auto hung_up = std::make_shared<std::atomic<bool>>(false);
  if (route.method == "GET") return answer(route, {request, responder, hung_up});

  responder->on_hang_up([hung_up] { *hung_up = true; });
  const auto held = std::make_shared<const http::Request>(std::move(request));
  std::shared_ptr<EarlyStream> early_stream;
  if (route.stream_shape != nullptr) {
    early_stream = std::make_shared<EarlyStream>(responder, route.stream_shape({}));
    early_stream->start(held);
  }
  responder->post_slow([this, &route, held, responder, hung_up, early_stream] {
    answer(route, {*held, responder, hung_up, early_stream});
  });
}

void Router::post(Roster& roster, const Route& route, const Exchange& exchange) {
  const http::Request& request = exchange.request;
  const std::optional<std::string> name = asked_model(request.body);
  const std::size_t index = choose_model(roster, name, kind_for(route, roster, name));
  if (exchange.early_stream) {
    exchange.early_stream->respell(route.stream_shape(roster.status()[index].card.info));
  }
  double load_seconds = 0;
  const Roster::Use use = roster.use(index, exchange.hung_up, load_seconds);
  const Ledger::Charge work = rooms_[index].to_work(*use->memory().ledger, request.body);
  throw_if_hung_up(exchange.hung_up);

  const auto holder = std::make_shared<std::pair<Roster::Use, std::shared_ptr<http::Responder>>>(
      use, exchange.responder);
  const bool names_model = name && roster.find(*name);
  const auto* embedder = dynamic_cast<const Embedder*>(use.get());
  if (embedder != nullptr ? route.answer_embedder == nullptr : !route.answer) {
    throw Error("the model, now that it has loaded, is not of this route's kind; see /v1/models");
  }
  if (embedder != nullptr) {
    return route.answer_embedder(
        {*embedder, request, {holder, exchange.responder.get()}, exchange.hung_up, names_model});
  }
  const auto& service = dynamic_cast<const Service&>(*use);
  const auto with_engine = [this,
                            &engine = service.engine()](const std::function<void(Engine&)>& task) {
    return while_open([&](Roster& /*roster*/) { task(engine); });
  };
  route.answer({service.pipeline(),
                service.engine(),
                service.memory(),
                request,
                {holder, exchange.responder.get()},
                Partition(std::get<std::string>(guards_.identify(request))),
                exchange.hung_up,
                exchange.early_stream,
                std::bind_front(&Router::if_possible, this, std::ref(service.engine())),
                with_engine,
                names_model,
                load_seconds,
                trace_});
}

void Router::answer(const Route& route, const Exchange& exchange) {
  const http::Request& request = exchange.request;
  try {
    const bool open = while_open([&](Roster& roster) {
      if (route.report == nullptr) return post(roster, route, exchange);
      const std::string owner = std::get<std::string>(guards_.identify(request));
      exchange.responder->send(route.report({roster, request, owner}));
    });
    if (!open) throw ApiError(shutting_down());
  } catch (const std::exception&) {
    if (*exchange.hung_up) {
      return log::info(fmt::format("dropped {} {}: the client left while it was prepared",
                                   route.method, route.path));
    }
    const Refusal refusal = current_refusal();
    http::Response response = refuse(request, refusal);
    if (exchange.early_stream) return exchange.early_stream->refuse(refusal, std::move(response));
    exchange.responder->send(std::move(response));
  }
}

void Router::if_possible(Engine& engine, const std::function<void(Engine&)>& task) {
  const bool has_place = ++optional_tasks_ <= kMostOptionalTasks;
  const std::shared_ptr<void> place(nullptr, [this](void* /*none*/) { --optional_tasks_; });
  if (has_place) while_open([&](Roster& /*roster*/) { task(engine); });
}

bool Router::while_open(const std::function<void(Roster&)>& task) {
  std::unique_lock lock(mutex_);
  Roster* const roster = roster_;
  if (roster == nullptr) return false;
  ++running_routes_;
  lock.unlock();
  std::exception_ptr failure;
  try {
    task(*roster);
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
  if (roster_ != nullptr) return std::nullopt;
  if (closed_) return shutting_down();
  return Refusal{503, "the model is still loading; try again when /health answers 200", "",
                 "model_loading"};
}

http::Response Router::bare_health() const {
  const std::lock_guard lock(mutex_);
  if (roster_ == nullptr) {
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
