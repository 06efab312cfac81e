// Finds and tries a card from another process. A driver cannot be unloaded again, takes hundreds of
// megabytes, and may crash or hang; none of that should touch a server that then runs on the CPU.
#pragma once

#include <filesystem>

#include "kind.hpp"

namespace reprise::ggml {

/// How the lines of the program ggml-probe start. Drivers print lines of their own.
inline constexpr std::string_view kCardLine = "reprise-card ";
inline constexpr std::string_view kMissingLine = "reprise-missing ";
inline constexpr std::string_view kUnloadableLine = "reprise-unloadable ";
inline constexpr std::string_view kListedLine = "reprise-listed";
inline constexpr std::string_view kErrorLine = "reprise-error ";
inline constexpr std::string_view kComputedLine = "reprise-computed";

struct Survey {
  std::size_t index;
  Card card;
};

/// The folder of the file that this code was loaded from.
std::filesystem::path plugin_folder();

/// The card that the options choose, once it has computed some matrix products rightly. Throws
/// otherwise; with REPRISE_UNSUPPORTED if their folder lacks the right libraries of ggml.
Survey survey(const std::string& name, const Options& options);

}  // namespace reprise::ggml
