// Muse Glimmer's messages, each with a recipient: to=self is reasoning, to=user is the answer, and
// one to a tool holds <atem:invoke name="f"><atem:parameter name="key">value</atem:parameter>...
#pragma once

#include "../message_reader.hpp"

namespace reprise::reply_formats {

class AtemReader final : public MessageReader {
 public:
  explicit AtemReader(const sdk::ReplySetup& setup)
      : MessageReader(setup, "<|eom|>", {"assistant", "to=self", "to=user"}) {}

 private:
  Address address(const Header& header) const override {
    const std::string_view recipient = header.recipient();
    if (recipient == "self") return {Body::reasoning};
    return {recipient.empty() || recipient == "user" ? Body::text : Body::markup};
  }
};

class Atem : public sdk::ReplyFormat {
  sdk::Manifest manifest() const override {
    return {"atem", REPRISE_VERSION, "Messages with recipients, and calls in ATEM's tags"};
  }

  sdk::ReplySyntax describe(sdk::Host /*host*/, const sdk::ReplyTrials& shown) const override {
    // A second call may come within the first one's outer tags.
    const sdk::CallSyntax calls{.body = REPRISE_CALL_TAGGED,
                                .leniencies = REPRISE_CALL_MAY_LACK_MARKERS,
                                .open = "<atem:function_calls>",
                                .close = "</atem:function_calls>",
                                .before_name = "<atem:function_calls>\n<atem:invoke name=\"",
                                .after_name = "\">\n",
                                .before_key = "<atem:parameter name=\"",
                                .after_key = "\">",
                                .after_value = "</atem:parameter>\n",
                                .after_arguments = "</atem:invoke>\n</atem:function_calls>",
                                .before_recipient = " to=",
                                .after_recipient = "<|message|>"};
    const std::string trial = calls.before_recipient + REPRISE_TRIAL_TOOL + calls.after_recipient +
                              calls.before_name + REPRISE_TRIAL_TOOL;
    return {.fit = sdk::trials::around(shown.one_call, trial).found ? 1 : 0,
            .has_reader = true,
            .calls = calls,
            .before_reasoning = " to=self<|message|>",
            .after_reasoning = "<|eom|><|start|>assistant",
            .before_text = " to=user<|message|>",
            .tokens = {"<|start|>", "<|message|>", "<|eom|>"},
            .end_tokens = {"<|eot|>"}};
  }

  std::unique_ptr<sdk::ReplyReader> open_reader(sdk::Host /*host*/,
                                                const sdk::ReplySetup& setup) const override {
    return std::make_unique<AtemReader>(setup);
  }
};

}  // namespace reprise::reply_formats
