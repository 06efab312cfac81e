// <tool_call><function=f><parameter=key>value</parameter></function></tool_call>, as Qwen3.5 and
// Qwen3-Coder write it. The two outer markers may have any name.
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
    const auto adopt = [](std::string& usual, std::string_view written) {
      const bool is_same = bare(written) == bare(usual);
      usual = written;
      return is_same;
    };
    if (!name.before.ends_with(calls.before_name) || !adopt(calls.after_name, key.before) ||
        !adopt(calls.after_key, value.before) || !adopt(calls.after_value, end.before)) {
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
    return {.fit = markers ? 1 : 0, .calls = calls, .other_calls = json_body("arguments")};
  }
};

}  // namespace reprise::reply_formats
