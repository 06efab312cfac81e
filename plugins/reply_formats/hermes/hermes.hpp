// <tool_call>{"name": "f", "arguments": {...}}</tool_call>, as Qwen2.5, Qwen3 and SmolLM3 write it.
// The two markers may have any name.
#pragma once

#include "../bodies.hpp"

namespace reprise::reply_formats {

class Hermes : public sdk::ReplyFormat {
  sdk::Manifest manifest() const override {
    return {"hermes", REPRISE_VERSION, "Calls as JSON objects between markers"};
  }

  sdk::ReplySyntax describe(sdk::Host /*host*/, const sdk::ReplyTrials& shown) const override {
    using namespace sdk::trials;
    const auto body = find_json_object(shown);
    const auto markers = body ? find_enclosure(body->before, body->after) : std::nullopt;
    sdk::CallSyntax calls = markers ? body->calls : json_body("arguments");
    enclose(calls, markers.value_or(kToolCallMarkers));
    if (markers) find_placement(calls, shown);
    calls.leniencies = kLeniencies;
    calls.argument_keys = argument_keys();
    return {.fit = markers ? 1 : 0, .calls = calls, .other_calls = xml_body()};
  }
};

}  // namespace reprise::reply_formats
