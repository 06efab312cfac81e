// <|tool_call>call:f{key:<|"|>text<|"|>}<tool_call|>, as Gemma 4 writes it. The results go on in
// the model's own turn, so it stops at the token that opens the first.
#pragma once

#include <reprise/reply_trials.hpp>

namespace reprise::reply_formats {

class GemmaCalls : public sdk::ReplyFormat {
  sdk::Manifest manifest() const override {
    return {"gemma-calls", REPRISE_VERSION, "Calls with bare keys, and a token around strings"};
  }

  sdk::ReplySyntax describe(sdk::Host /*host*/, const sdk::ReplyTrials& shown) const override {
    const sdk::CallSyntax calls{.body = REPRISE_CALL_NAME_THEN_JSON,
                                .open = "<|tool_call>",
                                .close = "<tool_call|>",
                                .before_name = "<|tool_call>call:",
                                .after_arguments = "<tool_call|>",
                                .quote = R"(<|"|>)"};
    const std::string trial =
        calls.before_name + REPRISE_TRIAL_TOOL "{" REPRISE_TRIAL_KEY ":" + calls.quote;
    return {.fit = sdk::trials::around(shown.one_call, trial).found ? 1 : 0,
            .calls = calls,
            .before_reasoning = "<|channel>thought\n",
            .after_reasoning = "\n<channel|>",
            .tokens = {calls.open, calls.close, calls.quote, "<|channel>", "<channel|>"},
            .end_tokens = {"<|tool_response>", "<turn|>"}};
  }
};

}  // namespace reprise::reply_formats
