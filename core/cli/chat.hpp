// The command `reprise chat`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/chat/service/service.hpp"

namespace reprise {

struct ChatOptions {
  std::string system;                       ///< Empty: the template's own system prompt, if any.
  std::optional<double> temperature;        ///< Empty: the model's own.
  std::optional<std::uint64_t> seed;        ///< Empty: random.
  std::optional<std::uint32_t> max_tokens;  ///< For each reply. Empty: until the model ends it.
};

/// `reprise chat`: each line of standard input is a message, and the replies go to standard output.
/// Returns the exit status. Throws Error if the model has no chat template.
int run_chat(const Service& service, const ChatOptions& options);

}  // namespace reprise
