// <tool_call>f<arg_key>key</arg_key><arg_value>value</arg_value></tool_call>, as GLM and Laguna
// write it. GLM closes no turn: it stops at the token that opens the next.
#pragma once

#include <reprise/reply_trials.hpp>

namespace reprise::reply_formats {

class GlmXml : public sdk::ReplyFormat {
  sdk::Manifest manifest() const override {
    return {"glm-xml", REPRISE_VERSION, "Calls with a tag for each key and each value"};
  }

  static sdk::CallSyntax usual_calls() {
    return {.body = REPRISE_CALL_TAGGED,
            .leniencies = REPRISE_CALL_MAY_BE_QUOTED,
            .open = "<tool_call>",
            .close = "</tool_call>",
            .before_name = "<tool_call>",
            .before_key = "<arg_key>",
            .after_key = "</arg_key><arg_value>",
            .after_value = "</arg_value>",
            .after_arguments = "</tool_call>"};
  }

  /// The trial's call, if it has the usual tags, with the template's white space between them.
  static std::optional<sdk::CallSyntax> find_calls(const sdk::ReplyTrials& shown) {
    using namespace sdk::trials;
    sdk::CallSyntax calls = usual_calls();
    const Around name = around(shown.one_call, calls.before_name + REPRISE_TRIAL_TOOL);
    const Around key = around(name.after, calls.before_key + REPRISE_TRIAL_KEY);
    const Around value = around(key.after, REPRISE_TRIAL_VALUE);
    const Around end = around(value.after, calls.close);
    if (!end.found || !adopt_spacing(calls.after_name, key.before) ||
        !adopt_spacing(calls.after_key, value.before) ||
        !adopt_spacing(calls.after_value, end.before)) {
      return {};
    }
    find_placement(calls, shown);
    return calls;
  }

  sdk::ReplySyntax describe(sdk::Host /*host*/, const sdk::ReplyTrials& shown) const override {
    const auto calls = find_calls(shown);
    return {.fit = calls ? 1 : 0,
            .calls = calls.value_or(usual_calls()),
            .end_tokens = {"<|user|>", "<|observation|>"}};
  }
};

}  // namespace reprise::reply_formats
