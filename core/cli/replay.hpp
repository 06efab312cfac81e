// The command `reprise replay`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace reprise {

struct ReplayOptions {
  std::filesystem::path file;  ///< {"tools": [...], "messages": [...]}, as in Chat Completions.
  std::string url;             ///< The server's, with or without /v1.
  std::optional<std::uint32_t> turns;  ///< The most to play; empty plays all.
  std::string model;                   ///< Empty takes the server's first chat model.
  std::string api_key;                 ///< Empty sends none.
  bool json = false;
};

/// `reprise replay`: plays a recorded conversation against an OpenAI-compatible server, and prints
/// what each turn cost. It reads no profile and loads no plugin. Throws Error for a bad file or a
/// failed request, after printing the turns that were played.
int replay(const ReplayOptions& options);

}  // namespace reprise
