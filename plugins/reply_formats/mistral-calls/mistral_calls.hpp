// [TOOL_CALLS]f[ARGS]{...}, as Ministral 3 and Devstral 2 write it.
#pragma once

#include <reprise/reply_trials.hpp>

namespace reprise::reply_formats {

class MistralCalls : public sdk::ReplyFormat {
  sdk::Manifest manifest() const override {
    return {"mistral-calls", REPRISE_VERSION, "Calls as [TOOL_CALLS]name[ARGS]{...}"};
  }

  sdk::ReplySyntax describe(sdk::Host /*host*/, const sdk::ReplyTrials& shown) const override {
    const auto call =
        sdk::trials::around(shown.one_call, "[TOOL_CALLS]" REPRISE_TRIAL_TOOL "[ARGS]{");
    // The host finds [THINK] and [/THINK] by itself, in the template of a model that reasons.
    return {.fit = call.found ? 1 : 0,
            .calls = sdk::CallSyntax{.body = REPRISE_CALL_NAME_THEN_JSON,
                                     .open = "[TOOL_CALLS]",
                                     .before_name = "[TOOL_CALLS]",
                                     .after_name = "[ARGS]"},
            .tokens = {"[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]"}};
  }
};

}  // namespace reprise::reply_formats
