// Scores a text by where a small model looks when it has read it. A text is scored by itself, in
// windows, so the work is linear and can be done before any epoch needs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "scorer.hpp"
#include "scorer_model.hpp"

namespace reprise::compressors {

/// What all passes share: the model, and the scores that it has given.
class AttentionScores {
 public:
  AttentionScores(sdk::Host host, const ModelSettings& settings)
      : host_(host), residency_(settings.residency), model_(host, settings) {}

  sdk::CompressorNeeds needs(bool crowded);
  void start();

 private:
  friend class AttentionScorer;
  /// By partition, and by a window's tokens followed by its queries.
  using Memo = std::map<std::pair<std::uint64_t, std::vector<std::int32_t>>, std::vector<float>>;

  sdk::Host host_;
  Residency residency_;
  std::timed_mutex mutex_;  ///< Held by a pass, for all that follows.
  ScorerModel model_;
  Memo memo_;
  std::deque<Memo::iterator> ages_;  ///< The oldest first.
};

/// One pass. It waits for the others, and loads the model, only when it has to.
class AttentionScorer : public Scorer {
 public:
  AttentionScorer(AttentionScores& shared, sdk::History history)
      : shared_(shared), history_(history), lock_(shared.mutex_, std::defer_lock) {}
  ~AttentionScorer() override;

  Scores score(const Passage& passage, const Words& seen) override;
  /// Does the model's part of `score`, or as much as it can.
  void score_ahead(std::string_view text);

 private:
  /// For each token; fewer if it is interrupted.
  std::vector<float> attention(std::span<const std::int32_t> tokens);
  const std::vector<float>& window(std::span<const std::int32_t> tokens,
                                   std::span<const std::int32_t> queries);

  AttentionScores& shared_;
  sdk::History history_;  ///< Says when to stop.
  std::unique_lock<std::timed_mutex> lock_;
  std::size_t read_ = 0;  ///< Tokens that the model has read.
  bool is_ahead_ = false;
};

}  // namespace reprise::compressors
