#include "core/server/guards.hpp"

#include <fmt/format.h>
#include <openssl/crypto.h>

#include <algorithm>

#include "core/engine/partition.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

std::string host_name(std::string_view host) {
  const std::size_t colon = host.rfind(':');
  return lower_case(host.ends_with(']') ? host : host.substr(0, colon));
}

std::string plain_origin(std::string_view origin) {
  if (origin.ends_with('/')) origin.remove_suffix(1);
  return lower_case(origin);
}

bool is_listed(const std::vector<std::string>& list, const std::string& value) {
  return std::any_of(list.begin(), list.end(),
                     [&](const std::string& entry) { return entry == "*" || entry == value; });
}

Key digest_of(std::string_view key) { return KeyBuilder("reprise.api-key/1").text(key).finish(); }

std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  if (lower_case(authorization.substr(0, kScheme.size())) != kScheme) return {};
  const std::size_t start = authorization.find_first_not_of(' ', kScheme.size());
  return authorization.substr(std::min(start, authorization.size()));
}

}  // namespace

Guards::Guards(ServerSettings settings) : settings_(std::move(settings)) {
  for (std::string& origin : settings_.allowed_origins) origin = plain_origin(origin);
  for (std::string& host : settings_.allowed_hosts) host = host_name(host);
  settings_.allowed_hosts.push_back(lower_case(settings_.host));
  settings_.allowed_hosts.emplace_back("localhost");
  for (const auto& [name, key] : settings_.keys) owners_.push_back({name, digest_of(key)});
  if (!settings_.api_key.empty()) {
    owners_.push_back({std::string(kDefaultOwner), digest_of(settings_.api_key)});
  }
}

void Guards::check_exposure(const http::Address& address) const {
  if (settings_.require_keys && settings_.keys.empty()) {
    throw Error(fmt::format(
        "server.require_keys asks for a key for each person{}; add lines such as alice = \"KEY\" "
        "under [server.keys], or set REPRISE_SERVER_KEYS_ALICE{}",
        has_keys() ? ", since all who share server.api_key can learn each other's text" : "",
        has_keys() ? ", and move server.api_key to server.keys.default, which keeps its cache"
                   : ""));
  }
  if (address.loopback || has_keys() || settings_.allow_unauthenticated) return;
  throw Error(
      fmt::format("listening on {} would let other machines use the model without a key; set "
                  "server.api_key or [server.keys], or server.allow_unauthenticated = true",
                  address.ip));
}

std::optional<Refusal> Guards::check_source(const http::Request& head) const {
  const std::string host = lower_case(head.header("Host"));
  const std::string name = host_name(host);
  // Only a name can be rebound, so an address is always this server's own.
  if (!host.empty() && !http::is_ip_literal(name) && !is_listed(settings_.allowed_hosts, name)) {
    return Refusal{
        403, fmt::format("the host {} is not allowed; add it to server.allowed_hosts", quote(name)),
        "", "host_not_allowed"};
  }
  const std::string origin = plain_origin(head.header("Origin"));
  if (origin.empty() || origin == "http://" + host || origin == "https://" + host)
    return std::nullopt;
  if (is_listed(settings_.allowed_origins, origin)) return std::nullopt;
  return Refusal{
      403,
      fmt::format("the origin {} is not allowed; add it to server.allowed_origins", quote(origin)),
      "", "origin_not_allowed"};
}

/// Compares digests, and all of them, so that the time taken shows nothing of any key.
const Guards::Owner* Guards::owner_of(std::string_view key) const {
  const Key given = digest_of(key);
  const Owner* found = nullptr;
  for (const Owner& owner : owners_) {
    if (CRYPTO_memcmp(given.data(), owner.digest.data(), given.size()) == 0) found = &owner;
  }
  return found;
}

std::variant<std::string, Refusal> Guards::identify(const http::Request& head) const {
  if (!has_keys()) return std::string(kDefaultOwner);
  const Owner* as_bearer = owner_of(bearer_token(head.header("Authorization")));
  const Owner* as_header = owner_of(head.header("x-api-key"));
  if (as_bearer == nullptr && as_header == nullptr) {
    return Refusal{401,
                   fmt::format("the API key is missing or wrong; send {} as a Bearer token or in "
                               "x-api-key",
                               settings_.keys.empty() ? "server.api_key" : "yours of server.keys"),
                   "", "invalid_api_key"};
  }
  if (as_bearer != nullptr && as_header != nullptr && as_bearer != as_header) {
    return Refusal{401, "Authorization and x-api-key have the keys of two owners; send only one",
                   "", "invalid_api_key"};
  }
  return (as_bearer != nullptr ? as_bearer : as_header)->name;
}

http::Headers Guards::cors_headers(const http::Request& head) const {
  const std::string_view origin = head.header("Origin");
  if (origin.empty() || !is_listed(settings_.allowed_origins, plain_origin(origin))) return {};
  return {{"Access-Control-Allow-Origin", std::string(origin)}, {"Vary", "Origin"}};
}

std::optional<http::Response> Guards::preflight(const http::Request& head) {
  if (head.method != "OPTIONS" || head.header("Origin").empty()) return std::nullopt;
  return http::Response{
      204,
      {{"Access-Control-Allow-Methods", "GET, HEAD, POST"},
       {"Access-Control-Allow-Headers", std::string(head.header("Access-Control-Request-Headers"))},
       {"Access-Control-Max-Age", "600"}}};
}

}  // namespace reprise
