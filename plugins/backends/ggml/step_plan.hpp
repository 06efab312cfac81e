// Gives a step its shape: how it is padded, and which feeds share a launch.
//
// All sequences that decode share one launch of attention and one of recurrence in each layer. A
// launch costs its tokens times the rows of all its feeds, so a long prompt gets its own.
//
// Short steps are padded to a few sizes, so that their graphs can be kept. A token that pads is a
// copy of the last real one, whose keys and values go to the spare page.
#pragma once

#include <reprise/backend.hpp>

#include "shape.hpp"

namespace reprise::ggml {

struct FeedSize {
  std::uint32_t count = 0;
  std::uint32_t outputs = 0;
  std::uint32_t settled = 0;  ///< The tokens that enter the recurrent state; the others wait.
  std::uint64_t length = 0;   ///< Of its sequence, after the step.
};

/// Tokens of one feed that go through a recurrent state together.
struct Run {
  std::size_t feed;
  std::uint32_t first;  ///< Its first row, in the step or in the journals.
  std::uint32_t count;
};

struct StepPlan {
  StepShape shape;                          ///< But for its zones, taps, embeddings and positions.
  std::vector<std::size_t> feed_ends = {};  ///< For each launch of attention, where its feeds end.
  std::vector<std::vector<Run>> runs = {};  ///< For each launch of recurrence.
};

/// The rows of a slot's journal: a token and its drafts.
inline std::uint32_t journal_rows(const sdk::Limits& limits) {
  return limits.draft_tokens > 0 ? limits.draft_tokens + 1 : 0;
}

class StepPlanner {
 public:
  StepPlanner(const sdk::Graph& graph, const sdk::Limits& limits);

  /// The feeds are in the order of their counts, and none is empty.
  StepPlan plan(std::span<const FeedSize> feeds) const;

  /// No step that only decodes has more tokens.
  std::uint32_t short_step() const { return short_step_; }
  /// Whether steps of this shape come again and again.
  bool is_common(const StepShape& shape) const {
    return shape.tokens <= short_step_ && shape.attention.size() == 1;
  }

 private:
  void plan_attention(std::span<const FeedSize> feeds, StepPlan& plan) const;
  void plan_recurrence(std::span<const FeedSize> feeds, bool is_padded, StepPlan& plan) const;
  void add_launches(std::vector<Run> runs, bool goes_on, StepPlan& plan) const;

  bool is_recurrent_;
  bool reads_whole_texts_;
  std::uint32_t journal_rows_;
  std::uint32_t step_tokens_;
  std::uint32_t short_step_;
  std::uint64_t free_rows_;  ///< That may pad one launch of recurrence.
};

}  // namespace reprise::ggml
