// Requests to the hub.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/lib/base/error.hpp"

namespace reprise::hub {

/// A failure that another attempt may not meet.
struct TransientError : Error {
  using Error::Error;
  std::chrono::seconds retry_after{0};
};

/// Runs `attempt` until it throws no TransientError, with growing pauses. It gives up after a few
/// in a row during which `progress` reached no new height.
void with_retries(
    const std::function<void()>& attempt,
    const std::function<std::uint64_t()>& progress = [] { return 0; });

/// Some bytes of a resource; by default, all.
struct Range {
  std::uint64_t first = 0;
  std::optional<std::uint64_t> end = {};  ///< One past the last.
};

/// The hub that HF_ENDPOINT names, with the token from HF_TOKEN, HUGGING_FACE_HUB_TOKEN or the
/// saved file. It keeps its connections open between requests, and is for one thread.
class Client {
 public:
  /// Takes a piece of the body, and its position in the whole resource. It may throw.
  using Sink = std::function<void(std::uint64_t position, std::string_view bytes)>;

  Client();

  /// One attempt to read a range of `path`; a server may send the whole all the same. Follows
  /// redirects, without the token if they leave the hub. If the hub rejects the token, it goes on
  /// without one, as a public model needs none. Returns the path of the next page, if the reply
  /// names one. Throws Error, which never holds the token, and is Unavailable if the hub has no
  /// such thing for this user.
  std::string get(const std::string& path, const Range& range, const Sink& sink);

 private:
  std::string request(const std::string& path, const Range& range, const Sink& sink,
                      const std::string& token);

  std::string endpoint_;
  std::string token_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace reprise::hub
