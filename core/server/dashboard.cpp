#include "core/server/dashboard.hpp"

namespace reprise {
namespace {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

constexpr PageFile kPageFiles[] = {
#include "dashboard_files.inc"
};

/// Even if a text did become markup, it could neither run nor fetch anything.
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

}  // namespace

std::optional<http::Response> dashboard_file(std::string_view path) {
  if (path == "/") path = "/index.html";
  for (const auto& [name, text] : kPageFiles) {
    if (name != path) continue;
    const std::string type = name.ends_with(".js")    ? "javascript"
                             : name.ends_with(".css") ? "css"
                                                      : "html";
    return http::Response{200,
                          {{"Content-Type", "text/" + type + "; charset=utf-8"},
                           {"Content-Security-Policy", kContentPolicy},
                           {"X-Content-Type-Options", "nosniff"},
                           {"Cache-Control", "no-cache"}},
                          std::string(text)};
  }
  return {};
}

}  // namespace reprise
