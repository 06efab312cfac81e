#include "core/lib/jinja/template.hpp"

#include "core/lib/jinja/interpreter.hpp"

namespace reprise::jinja {

Template::Template(std::string_view source, std::string_view origin) : origin_(printable(origin)) {
  try {
    program_ = std::make_shared<const Program>(parse(source));
    check(*program_);
  } catch (const Fault& fault) {
    report(fault, fault.line);
  }
}

PromptText Template::render(const Dict& variables, std::size_t max_steps) const {
  const Budget budget(max_steps);
  Interpreter interpreter(variables);
  try {
    return interpreter.run(program_->body).to_prompt();
  } catch (const Fault& fault) {
    report(fault, interpreter.line());
  }
}

bool Template::mentions(std::string_view variable) const {
  return program_->variables.contains(variable);
}

void Template::report(const Fault& fault, int line) const {
  const bool refused = fault.cause == Fault::Cause::refused;
  std::string_view remedy;
  if (fault.cause == Fault::Cause::syntax) remedy = "correct it, or ";
  if (refused || fault.cause == Fault::Cause::failed) remedy = "change the request, or ";
  if (fault.cause == Fault::Cause::limit && program_) remedy = "shorten the request, or ";
  throw Fault(
      fault.cause,
      fmt::format("{}{}: {}{}; {}set model.template to another template", origin_,
                  line > 0 ? fmt::format(", line {}", line) : "",
                  refused ? "the template refuses the conversation: " : "", fault.what(), remedy),
      line);
}

}  // namespace reprise::jinja
