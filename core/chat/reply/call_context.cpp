#include "core/chat/reply/call_context.hpp"

#include <fmt/format.h>

#include "core/lib/base/strings.hpp"

namespace reprise::reply {

bool CallContext::admits(const std::string& name, bool is_marked) const {
  if (tools.has(name)) return true;
  const bool withdrawn = std::ranges::count(options.withdrawn, name) > 0;
  if (!withdrawn && !is_marked) return false;
  if (withdrawn || tools.empty()) {
    output.warn(fmt::format(
        "the model called {}, which this request does not let it call, so the call is left as text",
        quote(name)));
    return false;
  }
  // The client's answer to such a call lets the model correct itself; text would end the loop.
  output.warn(fmt::format("the model called {}, which is not among the tools", quote(name)));
  return true;
}

bool CallContext::is_sound(const ToolCall& call) const {
  if (!options.judges_values) return true;
  const auto breach = tools.find_breach(call.name, call.arguments);
  if (!breach) return true;
  const bool strict = std::ranges::count(options.strict, call.name) > 0;
  const std::string words = fmt::format("the model's call to {} does not meet its {}schema: {}",
                                        quote(call.name), strict ? "strict " : "", *breach);
  strict ? output.fail(words) : output.warn(words);
  return !strict;
}

}  // namespace reprise::reply
