// The command `reprise chat`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/chat/service/service.hpp"

namespace reprise {

struct ChatOptions {
  std::string system;                       ///< Empty: the template's own system prompt, if any.
  std::optional<double> temperature;        ///< Empty: the model's own.
  std::optional<std::uint64_t> seed;        ///< Empty: random.
  std::optional<std::uint32_t> max_tokens;  ///< For each reply. Empty: until the model ends it.
  bool history = true;             ///< Whether what is typed at a terminal is kept for later chats.
  std::optional<std::string> url;  ///< Of a running server.
  std::optional<std::string> api_key;  ///< That server's. Empty: REPRISE_SERVER_API_KEY.
};

/// `reprise chat`: each line of standard input is a message, and the replies go to standard output.
/// At a terminal, messages are read by LineEditor. Returns the exit status. Throws Error if the
/// model has no chat template.
int run_chat(const Service& service, const ChatOptions& options);

/// Does the same with the server at `options.url`, and the model that `names` has, or else its
/// first chat model. It reads no settings. Throws Error for several names, or one that the server
/// lacks.
int run_remote_chat(const std::vector<std::string>& names, const ChatOptions& options);

}  // namespace reprise
