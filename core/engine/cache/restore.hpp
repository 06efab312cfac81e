// Bringing the start of a prompt back from the tiers.
//
// A request takes the longest resident prefix. A Search follows the chain of pages through the
// tiers from there, and looks backwards for a resume point. A Restore then imports the pages one at
// a time, with some read ahead, between other requests' steps. Of the window pages it takes
// only those that the place to resume from needs, and that the sequence lacks.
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
/// on one of the context's threads, on copies of what it is given, since a tier may be slow or far
/// away. Destroying it never waits: the thread gives up after its present call to the store.
///
/// A crash or a cancel leaves resume points at positions of which no summary need tell, so every
/// position is tried, from the end, in batches that grow to 8,192 keys. That is one key for each
/// token that would otherwise be prefilled, and under 20 calls to a tier for 100,000 tokens.
class Search {
 public:
  struct Query {
    std::uint32_t resident = 0;                    ///< The KV of so many tokens is at hand.
    std::uint32_t limit = 0;                       ///< No position beyond this is wanted.
    std::vector<std::uint32_t> resident_points;    ///< Resume points are in memory here, in order.
    std::vector<Key> summaries;                    ///< The summaries under these keys are fetched.
    std::shared_ptr<const PromptOutline> outline;  ///< It parses those, unless the prompt is raw.
    std::optional<Turn> user;  ///< The tiers are told that it uses the blobs which were found.
    WindowPages windows = WindowPages();  ///< These are at hand.
    /// What is at hand ends within this page, whose window page therefore has its last tokens.
    std::optional<Key> cut_page;
  };

  struct Answer {
    std::vector<bool> stored;  ///< This says for each page of the prompt whether a tier has it.
    /// Up to here the KV can be had from what is resident and from whole pages.
    std::uint32_t reach = 0;
    std::uint32_t position = 0;  ///< This is the best place to resume from.
    bool fetch_point = false;    ///< To resume there takes a resume point from a tier.
    std::vector<ConversationSummary> summaries;  ///< Every tier is asked, so some may come twice.
    Loss summary_loss;
    WindowPages::Stored stored_windows;
    std::optional<Key> tail;  ///< To resume takes the start of this window page from a tier.
  };

  /// The context must outlive the search.
  Search(Context& context, const PageChain& prompt, Query query);

  std::future<Answer>& answer() { return answer_; }

  /// Returns the answer of tiers that have just these pages and window pages, and nothing else.
  static Answer by_pages(const Context& context, const Query& query, std::vector<bool> stored,
                         WindowPages::Stored stored_windows = {});

 private:
  struct Task;

  std::shared_ptr<Task> task_;
  std::future<Answer> answer_;
  std::shared_ptr<void> interest_;  ///< The thread works while this lasts.
};

/// What a restore achieved, and what it met on the way.
struct Restored {
  std::uint32_t position = 0;  ///< The sequence has so many tokens.
  /// The KV could be had up to here, which on a hybrid model is often past `position`.
  std::uint32_t reach = 0;
  std::optional<std::uint32_t> window_gap;  ///< `reach` needs this window page, which is nowhere.
  std::string source = "none";              ///< This is the value of Report::source.
  std::optional<Payload> point;  ///< This is the resume point that a tier gave, if any did.
  Loss fault;                    ///< This befell the first blob that was listed but unusable.
  std::vector<std::string> warnings;
  std::vector<ConversationSummary> summaries;
  Loss summary_loss;
  std::unique_ptr<Search> late;  ///< If it went on without the tiers' answer, this is the search.
};

/// Takes a leased sequence that holds the start of a prompt as far along it as the cache can. After
/// a damaged or missing blob it looks for the best place before that one.
class Restore {
 public:
  /// `resident_points` are those along the prompt. The restore goes on from what is resident if the
  /// tiers do not answer within `timeout` seconds, which may be kNever. After one late answer no
  /// restore with a timeout waits at all, until the tiers are that quick again. The references must
  /// outlive it.
  Restore(Context& context, ResidentSet& resident_set, ResidentSequence& sequence,
          const PageChain& prompt, std::map<std::uint32_t, Payload> resident_points,
          Search::Query query, double timeout);

  /// Works for some milliseconds at most, and waits for the tiers only if `may_wait`. Returns true
  /// once the sequence can be stepped, and must not be called again after that.
  bool advance(bool may_wait);
  /// The result is complete once `advance` has returned true.
  Restored& result() { return result_; }
  /// Returns the time since the tiers last gave it something, or were first asked.
  double stalled_seconds() const { return context_.now() - waiting_since_; }

 private:
  /// A blob to fetch, which holds the tokens from `start` to `end`.
  struct Wanted {
    enum class Kind { page, window_page, point };

    Key key;
    std::uint32_t start = 0;
    std::uint32_t end = 0;
    Kind kind = Kind::page;
  };

  void start_search(std::uint32_t limit);
  std::optional<Search::Answer> await_answer(std::chrono::steady_clock::time_point until);
  void plan(Search::Answer answer);
  void note_lost_pages(const std::vector<bool>& stored);
  std::size_t size_of(Wanted::Kind kind, std::uint32_t end) const;
  void read_ahead();
  bool import_blob(const Wanted& wanted, const Fetched& fetched);
  bool has_arrived(const Wanted& wanted, const Payload& payload);
  void fall_back(const Wanted& wanted, Loss loss);
  bool make_room(std::uint32_t start, std::uint32_t end);
  void import_tokens(std::uint32_t start, std::uint32_t end, const BlobParts& run);
  bool finish();

  Context& context_;
  ResidentSet& resident_set_;
  ResidentSequence& sequence_;
  const PageChain& prompt_;
  std::map<std::uint32_t, Payload> resident_points_;
  Search::Query query_;
  std::vector<bool> stored_pages_;  ///< The store had these pages, as far as was last known.

  double timeout_;
  std::unique_ptr<Search> search_;
  std::deque<Wanted> wanted_;
  std::deque<std::shared_future<Fetched>> fetching_;  ///< These are the first of `wanted_`.
  /// For the level of each tier that gave a blob, this has its name and where the first started.
  std::map<std::size_t, std::pair<std::string, std::uint32_t>> sources_;
  std::optional<std::uint32_t> first_damage_;  ///< This is the index of a page.
  double waiting_since_ = 0;
  Restored result_;
};

}  // namespace reprise::cache
