// Who may call the server. A web page can reach a local port, so loopback alone is no guard.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/engine/config/settings.hpp"
#include "core/lib/base/key.hpp"
#include "core/server/api_error.hpp"
#include "core/server/http/http.hpp"

namespace reprise {

class Guards {
 public:
  explicit Guards(ServerSettings settings);

  /// Throws Error if listening there would open the model to others unasked, or if
  /// server.require_keys is not met.
  void check_exposure(const http::Address& address) const;

  /// Refuses a foreign Host (a name rebound to this machine) or Origin (another site's page).
  std::optional<Refusal> check_source(const http::Request& head) const;
  /// The owner of the request's key. On a server without keys, everyone is the default owner.
  std::variant<std::string, Refusal> identify(const http::Request& head) const;
  bool has_keys() const { return !owners_.empty(); }

  /// What lets a listed origin's page read the response; nothing for any other.
  http::Headers cors_headers(const http::Request& head) const;
  /// The answer to a browser's preflight, which carries no key; empty for any other request.
  static std::optional<http::Response> preflight(const http::Request& head);

 private:
  struct Owner {
    std::string name;
    Key digest;  ///< Of its key.
  };

  const Owner* owner_of(std::string_view key) const;

  ServerSettings settings_;
  std::vector<Owner> owners_;
};

}  // namespace reprise
