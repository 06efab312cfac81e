// Runs graphs on the backend or the delegate under test, through nothing but its C table, and
// compares the results with the reference's.
#pragma once

#include <memory>
#include <reprise/backend.hpp>
#include <span>
#include <vector>

#include "core/cli/check/rules.hpp"
#include "sdk/reference/reference.hpp"

namespace reprise::check {

using Floats = std::vector<float>;
using Tokens = std::span<const std::int32_t>;

inline constexpr reprise_limits kTrialLimits{sizeof(reprise_limits), 512, 128, 128, 2048, 4};

/// A graph that is loaded on a backend. A call that the backend fails throws sdk::Failure.
class Trial {
 public:
  using Sequence = std::unique_ptr<reprise_sequence, void (*)(reprise_sequence*)>;

  /// Loads the graph. Throws Skipped if the backend answers that it does not serve it.
  Trial(PluginHandle<reprise_backend> backend, const sdk::Graph& graph,
        const reprise_limits& limits = kTrialLimits);

  const reprise_backend& table() const { return *backend_.table; }
  reprise_model* model() const { return model_.get(); }
  const reprise_footprint& footprint() const { return footprint_; }
  reprise_traits traits() const;
  sdk::Arithmetic arithmetic() const { return sdk::Arithmetic::of(traits()); }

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

/// Returns a feed that wants logits for every token.
reprise_feed feed_of(const Trial::Sequence& sequence, Tokens tokens);

/// Returns the subject as a backend. A delegate comes paired with a whole one, and under the watch
/// of through_the_delegate; a process can watch only one.
PluginHandle<reprise_backend> backend_of(const Subject& subject);

/// Returns the backend that the rules trust with whole models, which the tests hold to
/// transformers.
PluginHandle<reprise_backend> cpu_backend(const Subject& subject);

/// Returns each row's error over its length, or over the usual length if that is greater.
std::vector<double> row_errors(std::span<const float> got, std::span<const float> wanted,
                               std::size_t width);

/// Throws unless each of the row_errors is within `bound`. The report shows the worst as "error".
void require_close(std::span<const float> got, std::span<const float> wanted, std::size_t width,
                   double bound, const std::string& what);

}  // namespace reprise::check
