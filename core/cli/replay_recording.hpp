// A recorded conversation, in the Chat Completions format.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "core/lib/base/json.hpp"

namespace reprise::replaying {

struct Recording {
  struct Reply {
    std::size_t index = 0;  ///< In `messages`; all before it are the request.
    std::string text;       ///< Its reasoning, its content and its calls.
  };

  Json messages;
  Json tools;                  ///< An array, perhaps empty.
  std::vector<Reply> replies;  ///< At least one.
};

/// Takes {"messages": [...], "tools": [...]}, or the messages alone. Throws Error.
Recording read_recording(const std::filesystem::path& file);

/// Null, and never an error, if `value` is no object or lacks the key.
const Json& member(const Json& value, const char* key);

}  // namespace reprise::replaying
