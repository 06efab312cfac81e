// A reply format that is only a table: <function=name>{...}</function>
// From this table the host reads replies, constrains forced calls and keeps tool loops warm.
#include <reprise/reply_trials.hpp>

using namespace reprise::sdk;

class Functionary : public ReplyFormat {
  Manifest manifest() const override {
    return {"functionary", "1.0", "The calls of Functionary 3.1"};
  }

  ReplySyntax describe(Host /*host*/, const ReplyTrials& shown) const override {
    const auto call = trials::around(shown.one_call, "<function=" REPRISE_TRIAL_TOOL ">{");
    return {.fit = call.found ? 1 : 0,
            .calls = CallSyntax{.body = REPRISE_CALL_NAME_THEN_JSON,
                                .open = "<function=",
                                .close = "</function>",
                                .before_name = "<function=",
                                .after_name = ">",
                                .after_arguments = "</function>"},
            .end_tokens = {"<|eom_id|>"}};
  }
};

REPRISE_PLUGIN(Functionary)
