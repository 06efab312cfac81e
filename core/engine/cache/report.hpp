// What a reply says about its own cost: the "reprise" object.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace reprise {

struct Miss {
  /// One of those that docs/cache.md lists.
  std::string reason;
  std::string detail;
};

struct Report {
  std::uint32_t reused = 0;
  std::uint32_t read = 0;  ///< PromptView tokens given to the backend, counted at the call.
  std::string source = "none";
  std::optional<Miss> miss;  ///< Empty when all of a known conversation was reused.
  std::vector<std::string> warnings;
  /// Prompt tokens that are an earlier reply's sampled ones, in place of the client's echo.
  std::uint32_t replayed = 0;
  std::uint32_t drafted = 0;  ///< Proposed tokens that the model checked.
  std::uint32_t accepted = 0;
  std::uint32_t compressed = 0;  ///< PromptView tokens that a compressor removed.
};

}  // namespace reprise
