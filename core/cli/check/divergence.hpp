// How far one model's predictions are from another's.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

namespace reprise::check {

/// Sums over rows of logits, or of log-probabilities.
class Divergence {
 public:
  /// Adds the KL divergence of `got` from `wanted`, in nats: the expectation is under `wanted`.
  void add(std::span<const float> wanted, std::span<const float> got) {
    const double wanted_sum = log_sum_exp(wanted);
    const double got_sum = log_sum_exp(got);
    double kl = 0;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const double logprob = wanted[i] - wanted_sum;
      kl += std::exp(logprob) * (logprob - (got[i] - got_sum));
    }
    kl = std::isfinite(kl) ? std::max(kl, 0.0) : INFINITY;
    sum_ += kl;
    worst_ = std::max(worst_, kl);
    if (std::isfinite(kl) && top(wanted) == top(got)) ++same_tops_;
    ++rows_;
  }

  void add(const Divergence& other) {
    rows_ += other.rows_;
    same_tops_ += other.same_tops_;
    sum_ += other.sum_;
    worst_ = std::max(worst_, other.worst_);
  }

  std::size_t rows() const { return rows_; }
  /// This and the worst are infinite if any logit was not finite.
  double mean() const { return sum_ / static_cast<double>(rows_); }
  double worst() const { return worst_; }
  /// Returns the share of the rows in which both have the same likeliest token.
  double same_top() const { return static_cast<double>(same_tops_) / static_cast<double>(rows_); }

 private:
  static std::ptrdiff_t top(std::span<const float> row) {
    return std::ranges::max_element(row) - row.begin();
  }

  static double log_sum_exp(std::span<const float> row) {
    const double highest = row[top(row)];
    double sum = 0;
    for (const float logit : row) sum += std::exp(logit - highest);
    return highest + std::log(sum);
  }

  std::size_t rows_ = 0;
  std::size_t same_tops_ = 0;
  double sum_ = 0;
  double worst_ = 0;
};

}  // namespace reprise::check
