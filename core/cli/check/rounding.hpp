// Bounds that follow from a backend's arithmetic. A graph is computed twice: as it is, and with its
// values rounded as the backend declares. The difference is the error that the arithmetic explains,
// whatever the op, the sizes and the magnitudes.
#pragma once

#include <reprise/backend.hpp>

#include "core/cli/check/trial.hpp"

namespace reprise::check {

/// A graph that rounds as some arithmetic does.
class RoundedGraph {
 public:
  /// Its sequences have up to `tokens`, at positions up to `last_position`. The result refers to
  /// the tensors of `exact`, and leaves them as they are.
  RoundedGraph(const sdk::Graph& exact, const sdk::Arithmetic& arithmetic, std::size_t tokens,
               std::size_t last_position);

  /// It has the same last node, and custom nodes among the others.
  const sdk::Graph& graph() const { return graph_; }

  /// What the arithmetic explains, and so what a backend is held to.
  struct Bounds {
    double worst_row = 0;  ///< Of the row_errors.
    double usual_row = 0;  ///< Their root mean square.
    double scale = 0;      ///< The part of the error that is a multiple of the result.
    double bias = 0;       ///< The mean error, over the result's root mean square.
  };
  /// `rounded` are the rows of `graph`, and `wanted` those of the exact one.
  Bounds bounds(Floats rounded, std::span<const float> wanted) const;

 private:
  sdk::Graph graph_;
  sdk::RowFunction round_result_;
  double drift_ = 0;
};

/// Throws unless the rows are within the bounds for the worst row, the scale and the bias. Noise
/// averages out of the last two, so they show a fault that is far smaller than it.
void require_agreement(std::span<const float> got, std::span<const float> wanted, std::size_t width,
                       const RoundedGraph::Bounds& bounds, const std::string& what);

/// Returns the root mean square of the row_errors.
double usual_row_error(std::span<const float> got, std::span<const float> wanted,
                       std::size_t width);

}  // namespace reprise::check
