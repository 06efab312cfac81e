// gpt-oss's messages, each on a channel: analysis is reasoning, final is the answer, and a call is
// <|channel|>commentary to=functions.f <|constrain|>json<|message|>{...}<|call|>.
#pragma once

#include "../message_reader.hpp"

namespace reprise::reply_formats {

class HarmonyReader final : public MessageReader {
 public:
  explicit HarmonyReader(const sdk::ReplySetup& setup)
      : MessageReader(setup, "<|end|>", {"assistant", "analysis", "commentary", "final"}) {}

 private:
  /// The model calls on any channel, and names the recipient before or after it. It also repeats a
  /// channel, of which the last counts, and puts stray characters after one.
  Address address(const Header& header) const override {
    constexpr std::string_view kNamespace = "functions.";
    std::string_view recipient = header.recipient();
    if (!recipient.empty() && recipient != "assistant" && recipient != "user") {
      if (recipient.starts_with(kNamespace)) recipient.remove_prefix(kNamespace.size());
      return {Body::arguments, std::string(recipient)};
    }
    const std::string_view channel = header.after_last("<|channel|>");
    if (channel.starts_with("analysis")) return {Body::reasoning};
    return {channel.starts_with("final") ? Body::text : Body::aside};
  }
};

class Harmony : public sdk::ReplyFormat {
  sdk::Manifest manifest() const override {
    return {"harmony", REPRISE_VERSION, "Messages on the channels analysis, commentary and final"};
  }

  sdk::ReplySyntax describe(sdk::Host /*host*/, const sdk::ReplyTrials& shown) const override {
    using sdk::trials::around;
    const auto call = around(shown.one_call, "to=functions." REPRISE_TRIAL_TOOL);
    const bool fits = around(shown.one_call, "<|channel|>commentary").found &&
                      around(call.after, "<|message|>{").found;
    // The template puts the recipient first, but this is the header that the model writes most.
    return {.fit = fits ? 1 : 0,
            .has_reader = true,
            .calls = sdk::CallSyntax{.body = REPRISE_CALL_NAME_THEN_JSON,
                                     .open = "<|channel|>commentary",
                                     .before_name = "<|channel|>commentary to=functions.",
                                     .after_name = " <|constrain|>json<|message|>",
                                     .most_calls = 1},
            .before_reasoning = "<|channel|>analysis<|message|>",
            .after_reasoning = "<|end|><|start|>assistant",
            .before_text = "<|channel|>final<|message|>",
            .tokens = {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"},
            .end_tokens = {"<|call|>", "<|return|>"}};
  }

  std::unique_ptr<sdk::ReplyReader> open_reader(sdk::Host /*host*/,
                                                const sdk::ReplySetup& setup) const override {
    return std::make_unique<HarmonyReader>(setup);
  }
};

}  // namespace reprise::reply_formats
