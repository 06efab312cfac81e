// A Jinja interpreter for chat templates. This is the way into it.
//
// It is no library's because every string knows which of its bytes came from the request, through
// slicing, filters, formatting and `tojson`. So no template can turn a user's text into a control
// token. minja does not track that.
//
// It differs from Python in little: integers have 64 bits, and a longer one in JSON becomes a
// float; `isdigit`, `islower` and `isupper` go by Unicode's general category; a macro or `loop`
// cannot be used after its block has ended; a `range` prints only through `list`. An unsupported
// tag or filter is refused when the template is parsed. A name that Jinja does not know either, or
// a method, fails only the renderings that reach it. budget.hpp has the limits.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/lib/base/prompt_text.hpp"
#include "core/lib/jinja/value.hpp"

namespace reprise::jinja {

struct Program;

/// A Jinja template, in the environment that transformers gives chat templates. Any number of
/// threads may render at once. Errors are Faults that name the origin, the line and the way out.
class Template {
 public:
  /// `origin` names the template in errors. Throws Fault if the source cannot be parsed.
  Template(std::string_view source, std::string_view origin);

  /// Throws Fault if the template raises an error, or needs more than `max_steps` or its memory.
  PromptText render(const Dict& variables, std::size_t max_steps = kMaxSteps) const;

  /// Whether the source has a variable of this name anywhere.
  bool mentions(std::string_view variable) const;

 private:
  [[noreturn]] void report(const Fault& fault, int line) const;

  std::string origin_;
  std::shared_ptr<const Program> program_;
};

}  // namespace reprise::jinja
