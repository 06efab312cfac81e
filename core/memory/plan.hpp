// Divides the memory limit. A pure function, so it can be asked about any model and machine.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace reprise {

struct MemoryNeeds {
  std::uint64_t limit = 0;
  std::uint64_t weight_bytes = 0;
  std::uint64_t scratch_bytes = 0;
  std::uint64_t token_bytes = 0;
  std::uint32_t token_grain = 1;
  std::uint32_t trained_context = 0;
  std::optional<std::uint32_t> context;  ///< Empty: the trained length, or what fits.
  std::uint32_t slots = 1;
};

struct MemoryPlan {
  std::uint32_t context = 0;
  /// For running requests and finished conversations together: twice slots x context, or what fits.
  std::uint64_t pool_tokens = 0;
  std::string summary;  ///< The sum, in a line.
};

/// Throws Error, with the sum and the ways out, if not even one request would fit.
MemoryPlan plan_memory(const MemoryNeeds& needs);

}  // namespace reprise
