#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/cache/resident_set.hpp"
#include "core/engine/cache/search.hpp"

namespace reprise::cache {

struct Restored {
  std::uint32_t position = 0;
  std::uint32_t reach = 0;  ///< As Search::Answer's: on a hybrid model, often past `position`.
  std::string source = "none";
  std::optional<Payload> point;  ///< The one that a tier gave.
  Loss fault;                    ///< Of the first blob that was there but could not be used.
  std::vector<std::string> warnings;
  std::vector<ConversationSummary> records;
  Loss record_loss;
  std::unique_ptr<Search> late;  ///< If it went on without the tiers' answer.
};

/// Takes an entry that holds the start of a prompt as far along it as the cache can, a page at a
/// time. After a bad blob it looks for the best place before that one.
class Restore {
 public:
  /// `states` are the resident resume points along the prompt. It goes on from what is resident if
  /// the tiers do not answer within `patience` seconds, which may be kNever. The references must
  /// outlive it.
  Restore(Context& context, ResidentSet& resident_set, ResidentSequence& entry,
          const PageChain& prompt, std::map<std::uint32_t, Payload> states,
          Search::Question question, double patience);

  /// Works for some milliseconds at most, and waits for the tiers only if `may_wait`. True once the
  /// entry can be stepped; then call no more.
  bool advance(bool may_wait);
  Restored& result() { return result_; }
  /// The seconds since the tiers last gave it something, or were first asked.
  double silence() const { return context_.now() - waiting_since_; }

 private:
  struct Wanted {
    Key key;
    std::uint32_t start = 0;  ///< Of the tokens that it holds.
    std::uint32_t end = 0;
    bool is_point = false;
  };

  void search(std::uint32_t limit);
  std::optional<Search::Answer> answer(std::chrono::steady_clock::time_point until);
  void plan(Search::Answer answer);
  void note_lost_pages(const std::vector<bool>& stored);
  void read_ahead();
  bool take(const Wanted& wanted, const Fetched& fetched);
  void fall_back(const Wanted& wanted, Loss loss);
  bool make_room(std::uint32_t start, std::uint32_t end);
  void import(std::uint32_t start, std::uint32_t end, const BlobParts& run);
  bool finish();

  Context& context_;
  ResidentSet& resident_set_;
  ResidentSequence& entry_;
  const PageChain& prompt_;
  std::map<std::uint32_t, Payload> states_;
  Search::Question question_;
  std::vector<bool> believed_;  ///< The pages that had been given to the store before the search.

  double patience_;
  std::unique_ptr<Search> search_;
  std::deque<Wanted> wanted_;
  std::deque<std::shared_future<Fetched>> fetching_;                      ///< The first of those.
  std::map<std::size_t, std::pair<std::string, std::uint32_t>> sources_;  ///< Level: tier, start.
  std::optional<std::uint32_t> first_damage_;
  double waiting_since_ = 0;
  Restored result_;
};

}  // namespace reprise::cache
