// The models that a running server lists, and which of them a command should use.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/cli/replay_client.hpp"

namespace reprise {

/// An entry of /v1/models. What another server does not say is empty.
struct ServedModel {
  std::string id;
  std::string kind;                  ///< "chat" or "embedding".
  std::vector<std::string> aliases;  ///< A "*" in one stands for any text.
  std::string source;                ///< Its path on the server's machine.
  std::string state;                 ///< Such as "loaded".
  std::uint32_t context = 0;
  bool pictures = false;
};

/// Returns the entries of a body of /v1/models, and none for any other text.
std::vector<ServedModel> read_served_models(std::string_view body);

/// Asks the server for its models. While that is starting, it waits if `waits`. Throws Error if the
/// server cannot be reached, refuses, or lists none.
std::vector<ServedModel> fetch_served_models(replaying::Client& client, bool waits);

/// Returns the model that has `name` as its id or an alias. For an empty name that is the first
/// that can chat, and has not failed to load unless all have. Throws Error, which lists those that
/// can chat, if there is no such model or it makes embeddings.
const ServedModel& choose_chat_model(const std::vector<ServedModel>& models,
                                     const std::string& name);

}  // namespace reprise
