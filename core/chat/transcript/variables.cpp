#include "core/chat/transcript/variables.hpp"

#include <nlohmann/json.hpp>

#include "core/chat/transcript/canonical.hpp"

namespace reprise::transcript {

Variables Variables::of(const Conversation& conversation, const ThinkSyntax& think,
                        const chat::EffortSyntax& efforts, bool header_only) {
  const std::string& sent = conversation.template_variables;
  Variables variables{sent, sent};
  if (conversation.reasoning != Reasoning::as_template) {
    variables.reasoning = conversation.reasoning == Reasoning::on;
  }
  Json object = sent.empty() ? Json::object() : reply::try_parse(sent).value_or(Json());
  if (!object.is_object()) return variables;  // The template says what is wrong with it.

  // Without a switch, the least effort is the nearest to none.
  std::optional<Effort> effort = conversation.effort;
  if (variables.reasoning == false && think.switch_variable.empty()) effort = Effort::none;
  if (effort == Effort::none && !think.switch_variable.empty()) effort.reset();
  variables.has_effort = !efforts.variable.empty() && object.contains(efforts.variable);
  if (const auto level = effort ? efforts.nearest(*effort) : effort;
      level && !variables.has_effort) {
    object[efforts.variable] = kEffortNames.at(static_cast<std::size_t>(*level));
    variables.for_template = dump_json(object);
    variables.has_effort = true;
  }
  if (const std::string& name = think.switch_variable; !name.empty()) {
    if (const Json* value = reply::member(&object, name)) {
      variables.reasoning = value->is_boolean() ? std::optional(value->get<bool>()) : std::nullopt;
    } else if (variables.reasoning) {
      object[name] = *variables.reasoning;
      variables.for_template = dump_json(object);
    }
    if (header_only) object.erase(name);
  }
  variables.identity = object.empty() ? "" : canonical(object);
  return variables;
}

}  // namespace reprise::transcript
