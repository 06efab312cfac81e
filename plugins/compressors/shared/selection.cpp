#include "selection.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <queue>
#include <string_view>
#include <utility>

namespace reprise::compressors {
namespace {

/// The first mark of a text says what the others mean.
constexpr std::string_view kFirstMark = "[… cut to save context]";
constexpr std::string_view kMark = "[…]";
constexpr auto kMarkBytes = static_cast<std::int64_t>(kMark.size()) + 1;
constexpr auto kFirstMarkBytes = static_cast<std::int64_t>(kFirstMark.size()) + 1;
/// So that room which no score claims goes to chunks that save a mark.
constexpr double kWorthOfAByte = 1e-7;

class Selection {
 public:
  explicit Selection(const Choice& choice)
      : chunks_(choice.passage.chunks),
        scores_(choice.scores),
        kept_(chunks_.size()),
        barred_(chunks_.size()),
        covered_(choice.scores.words.size()),
        visit_(choice.scores.words.size()) {
    auto cut = choice.earlier.begin();
    for (std::size_t index = 0; index < chunks_.size(); ++index) {
      while (cut != choice.earlier.end() && cut->end <= chunks_[index].begin) ++cut;
      barred_[index] = cut != choice.earlier.end() && cut->begin < chunks_[index].end;
    }
  }

  /// Greedily, while all that is kept stays within `limit`. Keeping a chunk lowers what others are
  /// worth, which is checked when they come up, and the price of its neighbours, which go in again.
  void take(std::span<const std::size_t> candidates, std::int64_t limit) {
    std::vector<bool> offered(chunks_.size());
    std::priority_queue<std::pair<double, std::int64_t>> best;  // Of equals, the earliest.
    const auto offer = [&](std::size_t index) {
      if (index >= chunks_.size() || !offered[index] || kept_[index]) return;
      best.emplace(value(index), -static_cast<std::int64_t>(index));
    };
    for (const std::size_t index : candidates) {
      offered[index] = !barred_[index];
      offer(index);
    }
    while (!best.empty()) {
      const double was = best.top().first;
      const auto index = static_cast<std::size_t>(-best.top().second);
      best.pop();
      if (kept_[index] || used_ + price(index) > limit) continue;
      if (value(index) < was) {
        offer(index);
        continue;
      }
      keep(index);
      if (index > 0) offer(index - 1);
      offer(index + 1);
    }
  }

  std::vector<sdk::Cut> cuts(std::string_view text, bool has_room) const {
    std::vector<sdk::Cut> cuts;
    for (std::size_t index = 0; index < chunks_.size(); ++index) {
      if (kept_[index]) continue;
      if (index == 0 || kept_[index - 1]) cuts.push_back({chunks_[index].begin});
      cuts.back().end = chunks_[index].end;
    }
    for (sdk::Cut& cut : cuts) {
      cut.mark = has_room && &cut == &cuts.front() ? kFirstMark : kMark;
      if (text[cut.end - 1] == '\n') cut.mark += '\n';
    }
    return cuts;
  }

 private:
  std::int64_t loose_ends(std::size_t index) const {
    const bool joins_left = index == 0 || kept_[index - 1];
    const bool joins_right = index + 1 == chunks_.size() || kept_[index + 1];
    return (joins_left ? 0 : 1) + (joins_right ? 0 : 1);
  }

  /// Its bytes, and a mark more if it parts a gap, or one less if it closes one.
  std::int64_t price(std::size_t index) const {
    return static_cast<std::int64_t>(chunks_[index].size()) + kMarkBytes * (loose_ends(index) - 1);
  }

  double value(std::size_t index) {
    double worth = scores_.chunks[index] + kWorthOfAByte * chunks_[index].size();
    ++visits_;
    for (const std::uint32_t word : chunks_[index].words) {
      if (covered_[word] || std::exchange(visit_[word], visits_) == visits_) continue;
      worth += scores_.words[word];
    }
    return worth / std::max(price(index) + scores_.loose_end_bytes * loose_ends(index), 1.0);
  }

  void keep(std::size_t index) {
    used_ += price(index);
    kept_[index] = true;
    for (const std::uint32_t word : chunks_[index].words) covered_[word] = true;
  }

  const std::vector<Chunk>& chunks_;
  const Scores& scores_;
  std::vector<bool> kept_;
  std::vector<bool> barred_;
  std::vector<bool> covered_;       ///< By word.
  std::vector<std::size_t> visit_;  ///< By word: so that one counts once in a chunk.
  std::size_t visits_ = 0;
  std::int64_t used_ = kFirstMarkBytes;
};

}  // namespace

std::vector<sdk::Cut> choose_cuts(const Choice& choice, std::size_t budget) {
  const auto limit = static_cast<std::int64_t>(budget);
  Selection selection(choice);
  const auto cap = static_cast<std::int64_t>(choice.anchor_share * (limit - kFirstMarkBytes));
  for (const auto& rank : choice.anchors) selection.take(rank, kFirstMarkBytes + cap);
  std::vector<std::size_t> all(choice.passage.chunks.size());
  std::iota(all.begin(), all.end(), 0);
  selection.take(all, limit);
  return selection.cuts(choice.passage.text, limit >= kFirstMarkBytes);
}

}  // namespace reprise::compressors
