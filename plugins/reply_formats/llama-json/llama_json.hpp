// {"name": "f", "parameters": {...}} with no marker, at the start of the answer, as Llama 3 writes
// it.
#pragma once

#include "../bodies.hpp"

namespace reprise::reply_formats {

class LlamaJson : public sdk::ReplyFormat {
  sdk::Manifest manifest() const override {
    return {"llama-json", REPRISE_VERSION, "Calls as bare JSON objects"};
  }

  sdk::ReplySyntax describe(sdk::Host /*host*/, const sdk::ReplyTrials& shown) const override {
    using namespace sdk::trials;
    const auto body = find_json_object(shown);
    const bool fits = body && bare(body->before) == bare(shown.header) &&
                      !find_enclosure(body->before, body->after);
    sdk::CallSyntax calls = fits ? body->calls : json_body("parameters");
    calls.most_calls = 1;
    if (fits) find_placement(calls, shown);
    calls.leniencies = kLeniencies;
    calls.argument_keys = argument_keys();
    return {.fit = fits ? 1 : 0, .calls = calls};
  }
};

}  // namespace reprise::reply_formats
