// A reply format whose markers are control tokens: [THINK]...[/THINK][TOOL_CALLS]name[ARGS]{...}
// From this table the host reads replies, constrains forced calls and keeps tool loops warm.
#include <reprise/reply_trials.hpp>

using namespace reprise::sdk;

class Ministral : public ReplyFormat {
  Manifest manifest() const override {
    return {"ministral", "1.0", "The replies of Ministral 3 and Devstral 2"};
  }

  ReplySyntax describe(Host /*host*/, const ReplyTrials& shown) const override {
    const auto call = trials::around(shown.one_call, "[TOOL_CALLS]" REPRISE_TRIAL_TOOL "[ARGS]{");
    // The host finds [THINK] and [/THINK] by itself, in the template of a model that reasons.
    return {.fit = call.found ? 1 : 0,
            .calls = CallSyntax{.body = REPRISE_CALL_NAME_THEN_JSON,
                                .open = "[TOOL_CALLS]",
                                .before_name = "[TOOL_CALLS]",
                                .after_name = "[ARGS]"},
            // The same characters in ordinary tokens are text.
            .tokens = {"[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]"}};
  }
};

REPRISE_PLUGIN(Ministral)
