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
#include "core/engine/cache/blobs.hpp"
#include "core/engine/cache/conversations.hpp"
#include "core/engine/cache/resident_set.hpp"

namespace reprise::cache {

/// Asks the tiers how far they can take a prompt, and what they know of its conversation. It runs
/// on one of the context's threads, since a tier may be slow or far away. Destroying it never
/// waits: the thread gives up after its present call to the store.
class Search {
 public:
  struct Query {
    std::uint32_t resident = 0;                  ///< Tokens whose KV is at hand.
    std::uint32_t limit = 0;                     ///< The furthest place that is wanted.
    std::vector<std::uint32_t> resident_points;  ///< Where resident resume points are, in order.
    std::vector<Key> summaries;                  ///< The keys of the summaries to fetch.
    bool touch = true;
  };

  struct Answer {
    std::vector<bool> stored;  ///< For each page of the prompt.
    /// Up to here the KV can be had from what is resident and from whole pages.
    std::uint32_t reach = 0;
    std::uint32_t position = 0;                  ///< The best place to resume from.
    bool fetch_point = false;                    ///< That takes a resume point from a tier.
    std::vector<ConversationSummary> summaries;  ///< From every tier, so some may come twice.
    Loss summary_loss;
  };

  /// The context must outlive the search.
  Search(Context& context, const PageChain& prompt, Query query);

  std::future<Answer>& answer() { return answer_; }

  /// The answer if the tiers have just the pages in `stored`, and no resume point or summary.
  static Answer by_pages(const Context& context, const Query& query, std::vector<bool> stored);

 private:
  struct Task;

  std::shared_ptr<Task> task_;
  std::future<Answer> answer_;
  std::shared_ptr<void> interest_;  ///< The thread works while this lasts.
};

struct Restored {
  std::uint32_t position = 0;
  std::uint32_t reach = 0;  ///< As Search::Answer's: on a hybrid model, often past `position`.
  std::string source = "none";
  std::optional<Payload> point;  ///< The one that a tier gave.
  Loss fault;                    ///< Of the first blob that was there but could not be used.
  std::vector<std::string> warnings;
  std::vector<ConversationSummary> summaries;
  Loss summary_loss;
  std::unique_ptr<Search> late;  ///< If it went on without the tiers' answer.
};

/// Takes an sequence that holds the start of a prompt as far along it as the cache can, a page at a
/// time. After a bad blob it looks for the best place before that one.
class Restore {
 public:
  /// `states` are the resident resume points along the prompt. It goes on from what is resident if
  /// the tiers do not answer within `patience` seconds, which may be kNever. The references must
  /// outlive it.
  Restore(Context& context, ResidentSet& resident_set, ResidentSequence& sequence,
          const PageChain& prompt, std::map<std::uint32_t, Payload> resident_points,
          Search::Query query, double timeout);

  /// Works for some milliseconds at most, and waits for the tiers only if `may_wait`. True once the
  /// sequence can be stepped; then call no more.
  bool advance(bool may_wait);
  Restored& result() { return result_; }
  /// The seconds since the tiers last gave it something, or were first asked.
  double stalled_seconds() const { return context_.now() - waiting_since_; }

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
  bool import_blob(const Wanted& wanted, const Fetched& fetched);
  void fall_back(const Wanted& wanted, Loss loss);
  bool make_room(std::uint32_t start, std::uint32_t end);
  void import(std::uint32_t start, std::uint32_t end, const BlobParts& run);
  bool finish();

  Context& context_;
  ResidentSet& resident_set_;
  ResidentSequence& sequence_;
  const PageChain& prompt_;
  std::map<std::uint32_t, Payload> resident_points_;
  Search::Query query_;
  std::vector<bool>
      stored_before_;  ///< The pages that had been given to the store before the search.

  double timeout_;
  std::unique_ptr<Search> search_;
  std::deque<Wanted> wanted_;
  std::deque<std::shared_future<Fetched>> fetching_;                      ///< The first of those.
  std::map<std::size_t, std::pair<std::string, std::uint32_t>> sources_;  ///< Level: tier, start.
  std::optional<std::uint32_t> first_damage_;
  double waiting_since_ = 0;
  Restored result_;
};

}  // namespace reprise::cache
