// Traces through the real store, a policy plugin and tier plugins, with no model.
//
// A page is stored as a bare header, and capacities and the sizes that the policy sees are scaled
// to match. The tiers may hold a user's cache: that is neither counted nor evicted.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/cli/simulate/trace.hpp"
#include "core/engine/plugin/registry.hpp"

namespace reprise::simulate {

struct Setup {
  std::string policy;
  std::vector<std::string> tiers;  ///< The fastest first.
  std::uint64_t capacity = 0;      ///< The last tier's. The others keep their own sizes.
  std::uint64_t token_bytes = 0;
};

struct Traffic {
  std::string tier;
  std::uint64_t bytes_read = 0;  ///< If nothing stayed in the backend's memory between requests.
  std::uint64_t bytes_written = 0;
};

struct Result {
  std::string policy;
  std::uint64_t capacity = 0;
  std::uint64_t prompt_tokens = 0;
  std::uint64_t reused = 0;
  std::vector<Traffic> traffic = {};

  double hit_rate() const {
    return static_cast<double>(reused) / static_cast<double>(prompt_tokens);
  }
};

/// What a cache that forgets nothing would reuse. The capacity is what it would hold.
Result unlimited(std::span<const TracedRequest> requests, std::uint64_t token_bytes);

/// Leaves the tiers as it found them. Throws Error, also if a tier fails.
Result run(std::span<const TracedRequest> requests, PluginRegistry& plugins, const Setup& setup);

}  // namespace reprise::simulate
