// The errors of parsing and rendering a template.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::jinja {

/// Why a template cannot be read or rendered. Template adds the origin, the line and the way out.
class Fault : public Error {
 public:
  enum class Cause { syntax, unsupported, failed, refused, limit };

  Fault(Cause why, const std::string& message, int at = 0) : Error(message), cause(why), line(at) {}

  Cause cause;
  int line;  ///< 0 where only the interpreter knows it.
};

template <class... Parts>
[[noreturn]] void fail(fmt::format_string<const Parts&...> message, const Parts&... parts) {
  throw Fault(Fault::Cause::failed, fmt::format(message, parts...));
}

/// `construct` is a noun, such as "filter".
[[noreturn]] inline void unsupported(std::string_view construct, std::string_view name,
                                     int line = 0) {
  throw Fault(Fault::Cause::unsupported,
              fmt::format("the {} {} is not supported", construct, quote(name)), line);
}

[[noreturn]] inline void over_limit(std::string_view what, std::size_t limit, std::string_view unit,
                                    int line = 0) {
  throw Fault(Fault::Cause::limit, fmt::format("{} exceeds the limit of {} {}", what, limit, unit),
              line);
}

}  // namespace reprise::jinja
