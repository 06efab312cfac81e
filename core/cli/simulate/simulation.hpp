// A trace through a policy plugin and the store's own index of each tier, with no model and no I/O.
//
// Nothing stays in the backend's memory between requests: each resumes from the tiers. Its prompt's
// pages are written at its start, and its reply's at its end. Only whole pages are reused.
// Records take no room, and of several older resume points within one page only two do, so a tier
// that is far too small for a hybrid or windowed model does better here than in a server.
#pragma once

#include <reprise/policy.hpp>
#include <span>
#include <string>
#include <vector>

#include "core/cli/simulate/trace.hpp"
#include "core/engine/store/store.hpp"

namespace reprise::simulate {

/// What a model keeps of its tokens.
struct ModelShape {
  std::uint64_t token_bytes = 0;  ///< In the layers that see all tokens.
  /// A hybrid model's recurrent state. If there is one, a prompt resumes only at a resume point.
  std::uint64_t state_bytes = 0;
  /// If this is not 0, a prompt resumes only where the tiers have the window pages before it.
  std::uint32_t window = 0;
  std::uint64_t window_bytes = 0;  ///< For one token, in the layers that have the window.
};

struct Traffic {
  std::string tier;
  std::uint64_t bytes_read = 0;
  std::uint64_t bytes_written = 0;
};

struct Result {
  std::string policy;
  std::uint64_t capacity = 0;  ///< The last tier's.
  std::uint64_t prompt_tokens = 0;
  std::uint64_t reused = 0;
  std::vector<Traffic> traffic = {};

  double hit_rate() const {
    return static_cast<double>(reused) / static_cast<double>(prompt_tokens);
  }
};

/// `tiers` are the fastest first, and start empty. The result's `policy` is left for the caller.
/// Throws Error if the policy fails.
Result run(const Trace& trace, const ModelShape& model, const sdk::Rules& policy,
           std::span<const TierStatus> tiers);

}  // namespace reprise::simulate
