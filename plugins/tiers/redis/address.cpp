#include "address.hpp"

#include <charconv>
#include <reprise/error.hpp>

namespace reprise::redis {
namespace {

[[noreturn]] void refuse(const std::string& fault) {
  throw sdk::Failure("plugin.redis.url " + fault +
                     "; write redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or unix://PATH");
}

int number(std::string_view text, int least, int most, const char* what) {
  int value = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (fault != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    refuse(std::string("has a bad ") + what);
  }
  return value;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    unsigned char byte = 0;
    const bool escape = text[0] == '%' && text.size() >= 3 &&
                        std::from_chars(&text[1], text.data() + 3, byte, 16).ptr == text.data() + 3;
    decoded += escape ? static_cast<char>(byte) : text[0];
    text.remove_prefix(escape ? 3 : 1);
  }
  return decoded;
}

}  // namespace

std::string Address::shown() const {
  if (!socket.empty()) return "unix://" + socket;
  const std::string name = host.find(':') != host.npos ? '[' + host + ']' : host;
  return "redis://" + name + ':' + std::to_string(port) + '/' + std::to_string(database);
}

Address parse_url(std::string_view url) {
  Address address;
  const std::size_t scheme_end = url.find("://");
  if (scheme_end == url.npos) refuse("has no scheme");
  const std::string_view scheme = url.substr(0, scheme_end);
  url.remove_prefix(scheme_end + 3);
  if (scheme == "rediss" || scheme == "valkeys") refuse("asks for TLS, which takes a tunnel");
  if (url.find('?', url.find('@') == url.npos ? 0 : url.rfind('@')) != url.npos ||
      (scheme == "unix" && url.find('?') != url.npos))
    refuse("takes no query");
  if (scheme == "unix" && url.starts_with('/')) return {.socket = std::string(url)};
  if (scheme != "redis" && scheme != "valkey") refuse("has an unknown scheme");

  if (const std::size_t at = url.rfind('@'); at != url.npos) {
    const std::size_t colon = url.substr(0, at).find(':');
    const std::size_t start = colon == url.npos ? 0 : colon + 1;
    if (start > 0) address.user = percent_decoded(url.substr(0, colon));
    address.password = percent_decoded(url.substr(start, at - start));
    url.remove_prefix(at + 1);
  }
  if (const std::size_t slash = url.find('/'); slash != url.npos) {
    if (slash + 1 < url.size())
      address.database = number(url.substr(slash + 1), 0, 1 << 20, "database");
    url = url.substr(0, slash);
  }
  if (const std::size_t colon = url.rfind(':'); colon != url.npos && !url.ends_with(']')) {
    address.port = number(url.substr(colon + 1), 1, 65535, "port");
    url = url.substr(0, colon);
  }
  if (url.starts_with('[') && url.ends_with(']')) url = url.substr(1, url.size() - 2);
  if (url.empty() || url.find_first_of("? ") != url.npos) refuse("has no plain host");
  address.host = url;
  return address;
}

}  // namespace reprise::redis
