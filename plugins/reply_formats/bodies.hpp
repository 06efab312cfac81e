// The two bodies of a call that the shipped formats write, in their usual spelling and without
// markers. Models that were trained on one also write the other.
#pragma once

#include <reprise/reply_trials.hpp>

namespace reprise::reply_formats {

/// These models know their markers as words, so they leave them out, and speak of them.
inline constexpr std::uint32_t kLeniencies =
    REPRISE_CALL_MAY_LACK_MARKERS | REPRISE_CALL_MAY_BE_QUOTED;

inline constexpr sdk::trials::Enclosure kToolCallMarkers{"<tool_call>\n", "\n</tool_call>"};

inline std::vector<std::string> argument_keys() {
  return {"arguments", "parameters", "args", "input"};
}

inline sdk::CallSyntax json_body(const std::string& key) {
  return {.body = REPRISE_CALL_JSON_OBJECT,
          .before_name = R"({"name": ")",
          .after_name = R"(", ")" + key + R"(": )",
          .after_arguments = "}",
          .after_content = "\n",
          .argument_keys = argument_keys()};
}

inline sdk::CallSyntax xml_body() {
  return {.body = REPRISE_CALL_TAGGED,
          .before_name = "<function=",
          .after_name = ">\n",
          .before_key = "<parameter=",
          .after_key = ">\n",
          .after_value = "\n</parameter>\n",
          .after_arguments = "</function>",
          .after_content = "\n"};
}

}  // namespace reprise::reply_formats
