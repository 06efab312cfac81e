// <tool_call><function=f><parameter=key>value</parameter></function></tool_call>, as Qwen3.5, Qwen4
// and Qwen3-Coder write it. The two outer markers may have any name.
#pragma once

#include "../bodies.hpp"

namespace reprise::reply_formats {

class QwenXml : public sdk::ReplyFormat {
  sdk::Manifest manifest() const override {
    return {"qwen-xml", REPRISE_VERSION, "Calls with a tag for each argument"};
  }

  /// The trial's call, if it has the usual tags, with the template's white space between them.
  static std::optional<sdk::trials::CallBody> find_body(const sdk::ReplyTrials& shown) {
    using namespace sdk::trials;
    sdk::CallSyntax calls = xml_body();
    Around name = around(shown.one_call, REPRISE_TRIAL_TOOL);
    const Around key = around(name.after, calls.before_key + REPRISE_TRIAL_KEY);
    const Around value = around(key.after, REPRISE_TRIAL_VALUE);
    const Around end = around(value.after, calls.after_arguments);
    if (!name.before.ends_with(calls.before_name) || !adopt_spacing(calls.after_name, key.before) ||
        !adopt_spacing(calls.after_key, value.before) ||
        !adopt_spacing(calls.after_value, end.before)) {
      return {};
    }
    name.before.remove_suffix(calls.before_name.size());
    return CallBody{calls, name.before, end.after};
  }

  sdk::ReplySyntax describe(sdk::Host /*host*/, const sdk::ReplyTrials& shown) const override {
    using namespace sdk::trials;
    const auto body = find_body(shown);
    const auto markers = body ? find_enclosure(body->before, body->after) : std::nullopt;
    sdk::CallSyntax calls = markers ? body->calls : xml_body();
    enclose(calls, markers.value_or(kToolCallMarkers));
    if (markers) find_placement(calls, shown);
    calls.leniencies = kLeniencies;
    sdk::ReplySyntax syntax{
        .fit = markers ? 1 : 0, .calls = calls, .other_calls = json_body("arguments")};
    // Qwen4, whose template is told by reasoning without line breaks, opens a call only with the
    // token. Anything else that looks like one is text.
    if (calls.open == "<tool_call>" &&
        around(shown.reasoning, "<think>" REPRISE_TRIAL_REASONING "</think>").found) {
      syntax.calls->leniencies = REPRISE_CALL_MAY_BE_QUOTED;
      syntax.tokens = {calls.open};
    }
    return syntax;
  }
};

}  // namespace reprise::reply_formats
