// What to tell people who type the flags of llama-server, or the commands of Ollama.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace reprise {

/// Returns what to do in place of a flag such as "-ngl", or nothing if it is not known.
std::optional<std::string> advice_for_flag(std::string_view flag);

/// Does the same for a whole command, such as "reprise ps".
std::optional<std::string> advice_for_command(std::string_view command);

}  // namespace reprise
