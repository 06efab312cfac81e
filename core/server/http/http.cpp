#include "core/server/http/http.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <mutex>
#include <set>
#include <thread>

#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/server/http/http_connection.hpp"
#include "core/server/http/slow_work.hpp"

namespace reprise::http {
namespace {

using asio::ip::tcp;

/// They only parse and spell replies, but the end of one may be megabytes of JSON.
constexpr std::size_t kWorkers = 8;
/// Slow tasks for each connection that may be open: its own, and those of clients that have left.
constexpr std::size_t kSlowTasksEach = 3;

std::string without_brackets(std::string_view host) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return std::string(host);
}

std::string authority(const tcp::endpoint& endpoint) {
  const std::string ip = endpoint.address().to_string();
  return fmt::format("{}:{}", endpoint.address().is_v6() ? "[" + ip + "]" : ip, endpoint.port());
}

std::string bind_failure(const tcp::endpoint& endpoint, ErrorCode error) {
  if (error == asio::error::address_in_use) {
    return fmt::format(
        "{} is already in use; stop the program that has it, or choose another --port",
        authority(endpoint));
  }
  return fmt::format("cannot listen on {} ({}); choose another --host or --port",
                     authority(endpoint), error.message());
}

/// Carries calls from any thread to a connection on the I/O thread.
class Exchange : public Responder, public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(asio::io_context& io, asio::thread_pool& workers, SlowWork& slow_work,
           std::weak_ptr<Connection> connection)
      : io_(io),
        tasks_(workers.get_executor()),
        slow_work_(slow_work),
        connection_(std::move(connection)) {}
  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated.
  ~Exchange() override { abandon(); }

  void send(Response response) override {
    last(
        [response = std::move(response)](Connection& to) mutable { to.send(std::move(response)); });
  }

  void begin_stream(Headers headers) override {
    next([headers = std::move(headers)](Connection& to) { to.begin_stream(headers); });
  }

  void write(std::string bytes) override {
    next([bytes = std::move(bytes)](Connection& to) { to.write(bytes); });
  }

  void end_stream() override { last(&Connection::end_stream); }

  void on_silence(std::function<void()> callback) override {
    next([callback = std::move(callback)](Connection& to) { to.on_silence(callback); });
  }

  void on_hang_up(std::function<void()> callback) override {
    next([callback](Connection& to) { to.on_hang_up(callback); }, callback);
  }

  void post(std::function<void()> task) override {
    asio::post(tasks_,
               [self = shared_from_this(), task = std::move(task)] { self->attempt(task); });
  }

  void post_slow(std::function<void()> task) override {
    // It may post to the workers, so they must not end before it.
    slow_work_.run([guard = asio::make_work_guard(tasks_.get_inner_executor()),
                    self = shared_from_this(), task = std::move(task)] { self->attempt(task); });
  }

 private:
  using Action = std::function<void(Connection&)>;

  void attempt(const std::function<void()>& task) {
    try {
      task();
    } catch (const std::exception& error) {
      log::error(fmt::format("a request was dropped: {}", error.what()));
      abandon();
    }
  }

  void abandon() { last(&Connection::close); }

  // The lock keeps an action from slipping in behind the last, where the connection's next request
  // would get it.
  void next(Action action, std::function<void()> if_gone = nullptr) {
    const std::lock_guard lock(mutex_);
    if (!complete_) deliver(std::move(action), std::move(if_gone));
  }

  void last(Action action) {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(complete_, true)) deliver(std::move(action), nullptr);
  }

  void deliver(Action action, std::function<void()> if_gone) {
    asio::post(io_, [weak = connection_, action = std::move(action), if_gone = std::move(if_gone)] {
      const std::shared_ptr<Connection> connection = weak.lock();
      if (connection && connection->is_answering()) return action(*connection);
      if (if_gone) if_gone();
    });
  }

  asio::io_context& io_;
  asio::strand<asio::thread_pool::executor_type> tasks_;
  SlowWork& slow_work_;
  std::weak_ptr<Connection> connection_;
  std::mutex mutex_;
  bool complete_ = false;
};

}  // namespace

std::string_view Request::header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (beast::iequals(key, name)) return value;
  }
  return {};
}

Address resolve(const std::string& host) {
  asio::io_context io;
  ErrorCode error;
  const auto found =
      tcp::resolver(io).resolve(without_brackets(host), "0", tcp::resolver::numeric_service, error);
  if (error || found.empty()) {
    throw Error(
        fmt::format("cannot resolve the host {} ({}); give --host an address of this machine",
                    quote(host), error.message()));
  }
  const auto v4 = std::find_if(found.begin(), found.end(), [](const auto& entry) {
    return entry.endpoint().address().is_v4();
  });
  const asio::ip::address address = (v4 == found.end() ? found.begin() : v4)->endpoint().address();
  return {address.to_string(), address.is_loopback()};
}

bool is_ip_literal(std::string_view host) {
  ErrorCode error;
  asio::ip::make_address(without_brackets(host), error);
  return !error;
}

class Server::Impl : public Connection::Owner {
 public:
  Impl(const tcp::endpoint& wanted, const Limits& limits, Handler& handler)
      : limits_(limits), handler_(handler) {
    try {
      acceptor_.open(wanted.protocol());
      acceptor_.set_option(tcp::acceptor::reuse_address(true));
      if (wanted.address().is_v6()) acceptor_.set_option(asio::ip::v6_only(false));
      acceptor_.bind(wanted);
      acceptor_.listen();
    } catch (const boost::system::system_error& error) {
      throw Error(bind_failure(wanted, error.code()));
    }
    endpoint_ = acceptor_.local_endpoint();
    accept();
    thread_ = std::thread([this] { run(); });
  }

  void stop() {
    workers_.join();
    asio::post(io_, [this] { io_.stop(); });
    thread_.join();
    acceptor_.close();
    for (const auto& connection : std::set(connections_)) connection->wind_down();
    io_.restart();
    io_.run_for(std::chrono::seconds(1));
  }

  const tcp::endpoint& endpoint() const { return endpoint_; }

 private:
  void run() {
    while (!io_.stopped()) {
      try {
        io_.run();
      } catch (const std::exception& error) {
        // The connection at fault ends at its deadline; the others go on.
        log::error(fmt::format("a connection failed: {}", error.what()));
      }
    }
  }

  void accept() {
    acceptor_.async_accept([this](ErrorCode error, tcp::socket socket) {
      if (!acceptor_.is_open()) return;
      if (error) return pause_accepting(error);
      accept();
      socket.set_option(tcp::no_delay(true), error);
      const auto connection =
          std::make_shared<Connection>(std::move(socket), limits_, handler_, *this);
      connections_.insert(connection);
      if (connections_.size() <= limits_.connections) return connection->start();
      connection->refuse(503, fmt::format("the limit of {} connections is reached; close some",
                                          limits_.connections));
    });
  }

  /// Running out of descriptors fails every accept at once, until a connection closes.
  void pause_accepting(ErrorCode error) {
    log::warning(fmt::format("cannot accept a connection: {}", error.message()));
    pause_.expires_after(std::chrono::seconds(1));
    pause_.async_wait([this](ErrorCode) { accept(); });
  }

  void dispatch(const std::shared_ptr<Connection>& connection, Request request) override {
    const std::shared_ptr<Responder> exchange =
        std::make_shared<Exchange>(io_, workers_, slow_work_, connection);
    exchange->post([this, exchange, request = std::move(request)]() mutable {
      handler_.handle(std::move(request), exchange);
    });
  }

  void forget(const std::shared_ptr<Connection>& connection) override {
    connections_.erase(connection);
  }

  const Limits limits_;
  Handler& handler_;
  asio::io_context io_{1};
  asio::thread_pool workers_{kWorkers};
  SlowWork slow_work_{kSlowTasksEach * limits_.connections};
  tcp::acceptor acceptor_{io_};
  asio::steady_timer pause_{io_};
  tcp::endpoint endpoint_;
  std::set<std::shared_ptr<Connection>> connections_;
  std::thread thread_;
};

Server::Server(const Address& address, std::uint16_t port, const Limits& limits, Handler& handler)
    : impl_(std::make_unique<Impl>(tcp::endpoint(asio::ip::make_address(address.ip), port), limits,
                                   handler)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): threads that cannot be stopped leave no way on.
Server::~Server() { impl_->stop(); }

std::uint16_t Server::port() const { return impl_->endpoint().port(); }

std::string Server::url() const { return "http://" + authority(impl_->endpoint()); }

}  // namespace reprise::http
