#pragma once

#include <array>
#include <cstddef>

namespace reprise {

/// What a step costs by its number of tokens, learnt while running. The time of a step drifts with
/// the depth of its sequences and the load on the machine, so the curve is fitted only to the ratio
/// of two steps in a row.
class StepCost {
 public:
  StepCost();

  /// In steps of one token.
  double of(std::size_t tokens) const;
  /// What such a step would take now; 0 before any was measured.
  double unit_seconds() const { return unit_seconds_; }

  /// A step that wrote `replies` replies and read no prompt.
  void measure(std::size_t tokens, std::size_t replies, double seconds);
  /// The next step cannot be compared with the last.
  void interrupt() { last_ = {}; }

 private:
  /// From 1 token to 2, from 2 to 4, and so on.
  struct Doubling {
    double growth = 0;  ///< Of the cost's logarithm.
    double variance = 0;
  };
  struct Step {
    std::size_t tokens = 0;
    std::size_t replies = 0;
    double seconds = 0;
  };

  void fit(std::size_t from, std::size_t to, double ratio);

  std::array<Doubling, 8> doublings_{};
  Step last_;
  double unit_seconds_ = 0;
};

}  // namespace reprise
