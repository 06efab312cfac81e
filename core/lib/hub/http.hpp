// Requests to the hub.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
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

/// The hub that HF_ENDPOINT names, with the token from HF_TOKEN or the saved file.
class Client {
 public:
  /// Takes a piece of the body, and its position in the whole resource. It may throw.
  using Sink = std::function<void(std::uint64_t position, std::string_view bytes)>;

  Client();

  /// One attempt to read `path` from byte `first`; a server may start from 0 all the same. Follows
  /// redirects, without the token if they leave the hub. Returns the path of the next page, if the
  /// reply names one. Throws Error, which never holds the token.
  std::string get(const std::string& path, std::uint64_t first, const Sink& sink) const;

 private:
  std::string endpoint_;
  std::string token_;
};

}  // namespace reprise::hub
