// A client of a test's own server, through a plain socket on loopback.
#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "core/server/http/http.hpp"
#include "tests/support/catch.hpp"

namespace reprise::http {

/// Only a failing test waits this long.
inline constexpr std::chrono::seconds kPatience{20};

class Client {
 public:
  explicit Client(const Server& server) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    std::signal(SIGPIPE, SIG_IGN);
    const timeval patience{kPatience.count(), 0};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(server.port());
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    REQUIRE(connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
  }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { close(socket_); }

  Client& send(std::string_view bytes) {
    REQUIRE(write(socket_, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size()));
    return *this;
  }

  void stop_sending() const { shutdown(socket_, SHUT_WR); }

  /// What has arrived, up to and with `marker`.
  std::string until(std::string_view marker) {
    while (received_.find(marker) == std::string::npos) {
      INFO("waiting for " << marker << " after " << received_);
      REQUIRE(receive() > 0);
    }
    std::string result = received_.substr(0, received_.find(marker) + marker.size());
    received_.erase(0, result.size());
    return result;
  }

  std::string until_closed() {
    ssize_t count = 1;
    while (count > 0) count = receive();
    REQUIRE(count == 0);
    return received_;
  }

 private:
  ssize_t receive() {
    std::array<char, 4096> block{};
    const ssize_t count = read(socket_, block.data(), block.size());
    if (count > 0) received_.append(block.data(), count);
    return count;
  }

  int socket_;
  std::string received_;
};

inline std::string get(const std::string& path) { return "GET " + path + " HTTP/1.1\r\n\r\n"; }

inline std::string post_head(const std::string& path, std::size_t length,
                             const std::string& more = "") {
  return "POST " + path + " HTTP/1.1\r\nContent-Length: " + std::to_string(length) + "\r\n" + more +
         "\r\n";
}

}  // namespace reprise::http
