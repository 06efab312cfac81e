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
  Template(std::string_view source, std::string_view origin);

  PromptText render(const Dict& variables, std::size_t max_steps = kMaxSteps) const;

  bool mentions(std::string_view variable) const;

 private:
  [[noreturn]] void report(const Fault& fault, int line) const;

  std::string origin_;
  std::shared_ptr<const Program> program_;
};

}  // namespace reprise::jinja
