// The command `reprise simulate`. The simulation is in simulate/.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "core/engine/plugin/runtime.hpp"

namespace reprise {

struct SimulateOptions {
  std::vector<std::filesystem::path> traces;
  std::vector<std::string> policies;    ///< Empty for use.policy.
  std::vector<std::string> capacities;  ///< Empty for shares of all that the traces hold.
  std::string token_bytes = "128K";
  std::string state_bytes;  ///< Empty unless the model is hybrid.
  std::uint32_t window = 0;
  std::string window_bytes;
  double stagger = 0;
  std::filesystem::path plot;
  bool json = false;
};

/// `reprise simulate`.
int simulate_command(Runtime& runtime, const SimulateOptions& options);

}  // namespace reprise
