// HTTP requests to an OpenAI-compatible server, over one connection.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace reprise::replaying {

struct Response {
  long status = 0;
  std::string body;      ///< Empty if it went to the event handler.
  bool stopped = false;  ///< It is incomplete, because of `stop_when`.
};

class Client {
 public:
  /// Takes the data of one server-sent event. It may throw.
  using OnEvent = std::function<void(std::string_view data)>;

  /// `url` may end in /v1, or in the chat route. Throws Error for a key that no header can hold.
  Client(std::string_view url, const std::string& api_key);
  ~Client();

  /// From now on a request fails if it takes longer than this.
  void set_timeout(std::chrono::seconds timeout);
  /// From now on a request is dropped, with its connection, within a second of `stop` holding.
  void stop_when(std::function<bool()> stop);

  /// A POST of JSON, or a GET if `body` is empty. `path` starts at the server's root. The body of a
  /// 200 goes to `on_event`, if there is one. Follows no redirect, and by default waits as long as
  /// the server takes. Throws Error if the connection fails.
  Response send(std::string_view path, const std::string& body, const OnEvent& on_event = {});

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise::replaying
