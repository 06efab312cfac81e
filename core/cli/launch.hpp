// `reprise launch`: a coding agent, pointed at a running server. See docs/agents.md.
#pragma once

#include <string>
#include <vector>

namespace reprise {

struct LaunchOptions {
  std::string client;
  std::vector<std::string> arguments;  ///< For the client.
  std::string url = "http://127.0.0.1:8080";
  std::string api_key;
  std::string model;        ///< Empty takes the server's first chat model.
  std::string small_model;  ///< For background work. Empty takes the same.
  bool print = false;
};

/// Becomes the client, so it returns only with `print`. It writes no file. Throws Error.
int launch(const LaunchOptions& options);

}  // namespace reprise
