// Lists a device's cards from another process. A driver cannot be unloaded again, takes hundreds of
// megabytes, and may crash or hang; none of that should touch a server that then runs on the CPU.
#pragma once

#include "kind.hpp"

namespace reprise::ggml {

/// How the lines of the program ggml-probe start. Drivers print lines of their own.
inline constexpr std::string_view kCardLine = "reprise-card ";
inline constexpr std::string_view kMissingLine = "reprise-missing ";
inline constexpr std::string_view kEndLine = "reprise-end";

/// Throws with REPRISE_UNSUPPORTED if `folder` lacks ggml's libraries or they do not load.
std::vector<Card> survey_cards(const std::string& name, const std::string& folder);

}  // namespace reprise::ggml
