// A graph loaded on the backend under test, through nothing but its C table.
#pragma once

#include <reprise/backend.h>

#include <memory>
#include <span>
#include <vector>

#include "core/cli/check/rules.hpp"
#include "sdk/reference/reference.hpp"

namespace reprise::check {

using Floats = std::vector<float>;
using Tokens = std::span<const std::int32_t>;

inline constexpr reprise_limits kTrialLimits{sizeof(reprise_limits), 512, 128, 128, 2048, 4};

class Trial {
 public:
  using Sequence = std::unique_ptr<reprise_sequence, void (*)(reprise_sequence*)>;

  /// Throws Skipped if the backend declares that it does not serve this.
  Trial(PluginHandle<reprise_backend> backend, const sdk::Graph& graph,
        const reprise_limits& limits = kTrialLimits);

  const reprise_backend& table() const { return *backend_.table; }
  const reprise_footprint& footprint() const { return footprint_; }
  reprise_traits traits() const;

  Sequence create() const;
  /// Reserves room, and steps. It gives each feed a place for its logits, and returns those.
  std::vector<Floats> step(std::vector<reprise_feed> feeds) const;
  /// Appends tokens so many at a time, and returns the logits after each.
  Floats feed(const Sequence& sequence, Tokens tokens,
              std::size_t chunk = kTrialLimits.step_tokens) const;

 private:
  PluginHandle<reprise_backend> backend_;
  sdk::ExportedGraph graph_;
  std::size_t width_;
  reprise_footprint footprint_;
  std::unique_ptr<reprise_model, void (*)(reprise_model*)> model_;
};

/// With logits for every token.
reprise_feed feed_of(const Trial::Sequence& sequence, Tokens tokens);

/// The subject as a backend; a delegate comes paired.
PluginHandle<reprise_backend> backend_of(const Subject& subject);

/// Through the `embed` of the backend that serves beside delegates.
Dequantizer dequantizer_for(const Subject& subject);

/// Throws unless each row's error is within `bound` times its length, or times the usual length.
void require_close(std::span<const float> got, std::span<const float> wanted, std::size_t width,
                   double bound, const std::string& what);

}  // namespace reprise::check
