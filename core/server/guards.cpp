#include "core/server/guards.hpp"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "core/base/strings.hpp"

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

/// Compares digests, so that the time taken shows neither the key's bytes nor its length.
bool same_secret(std::string_view given, std::string_view key) {
  const auto digest = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> result{};
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), result.data());
    return result;
  };
  return CRYPTO_memcmp(digest(given).data(), digest(key).data(), SHA256_DIGEST_LENGTH) == 0;
}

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
}

void Guards::check_exposure(const http::Address& address) const {
  if (address.loopback || !settings_.api_key.empty() || settings_.allow_unauthenticated) return;
  throw Error(
      fmt::format("listening on {} would let other machines use the model without a key; set "
                  "server.api_key, or server.allow_unauthenticated = true",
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

std::optional<Refusal> Guards::check_key(const http::Request& head) const {
  if (settings_.api_key.empty()) return std::nullopt;
  const bool as_bearer = same_secret(bearer_token(head.header("Authorization")), settings_.api_key);
  const bool as_header = same_secret(head.header("x-api-key"), settings_.api_key);
  if (as_bearer || as_header) return std::nullopt;
  return Refusal{401,
                 "the API key is missing or wrong; send server.api_key as a Bearer token or in "
                 "x-api-key",
                 "", "invalid_api_key"};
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
