// The dashboard, whose files in dashboard/ are built into the program.
#pragma once

#include <optional>
#include <string_view>

#include "core/server/http/http.hpp"

namespace reprise {

/// The dashboard's file at `path`, if there is one. They hold no data, so they need no key.
std::optional<http::Response> dashboard_file(std::string_view path);

}  // namespace reprise
