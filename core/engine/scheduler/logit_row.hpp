// One row of a step's logits, of which a device may have sent only the highest.
#pragma once

#include "core/engine/model/runner.hpp"
#include "core/engine/scheduler/request.hpp"

namespace reprise {

/// The highest logits of a row's known ids, in the order of the ids.
struct Shortlist {
  std::vector<Token> tokens;
  std::vector<float> logits;
  float floor = 0;            ///< The lowest of them. No other known id has a higher one.
  double share = 0;           ///< Theirs, of the softmax of the whole row.
  double tempered_share = 0;  ///< The same for the known ids, at the feed's temperature; or NaN.
};

/// It lasts no longer than its feed, and no later step may have run.
class LogitRow {
 public:
  /// The feed's rows have `width` logits, and only the first `known` ids may be drawn.
  LogitRow(const Feed& feed, std::size_t index, std::size_t width, std::size_t known);

  std::size_t known() const { return known_; }
  /// It is empty if the step gave none, or one of a row that is not finite.
  const Shortlist& shortlist() const { return shortlist_; }
  /// Returns the whole row. If that is still on the device, it is fetched now.
  std::span<const float> whole();
  /// This is `score` of logits.hpp, from the shortlist if that is enough.
  ScoredToken score(Token chosen, std::size_t top);

 private:
  const Sequence* holder_;  ///< This is null once `whole_` is written.
  std::size_t index_;
  std::size_t known_;
  std::span<float> whole_;
  Shortlist shortlist_;
};

}  // namespace reprise
