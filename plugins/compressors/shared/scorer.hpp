// What the chunks of a text are worth, and the scorer that needs no model.
#pragma once

#include <algorithm>
#include <vector>

#include "passage.hpp"

namespace reprise::compressors {

/// A chunk is worth its own score, and those of its words that no kept chunk has yet.
struct Scores {
  std::vector<double> chunks;
  std::vector<double> words;
  /// A chunk is ranked as if it were this much longer for each side that has no kept neighbour.
  double loose_end_bytes = 0;
};

/// For one pass, on one thread.
class Scorer {
 public:
  virtual ~Scorer() = default;

  /// `seen` has the words that the prompt shows before this text. It may throw.
  virtual Scores score(const Passage& passage, const Words& seen) = 0;
};

/// What an agent cannot guess, and comes back for, is names. So this keeps as many as it can that
/// the prompt has not shown yet.
class NameScorer : public Scorer {
 public:
  Scores score(const Passage& passage, const Words& seen) override {
    Scores scores{std::vector<double>(passage.chunks.size()), {}, kLooseEndBytes};
    for (const std::string_view word : passage.words) {
      scores.words.push_back(worth(word) * (seen.contains(word) ? kSeenAgain : 1));
    }
    return scores;
  }

 private:
  /// About a line. Names are scattered, but a model reads and copies code in runs.
  static constexpr double kLooseEndBytes = 32;
  static constexpr double kSeenAgain = 0.05;
  static constexpr double kFullLength = 6;

  /// Short words are mostly grammar, and short numbers mostly count lines.
  static double worth(std::string_view word) {
    const double length = std::min(static_cast<double>(word.size()) / kFullLength, 1.0);
    if (length < 1 && word.find_first_not_of("0123456789") == word.npos) return 0;
    return length * length * length;
  }
};

}  // namespace reprise::compressors
