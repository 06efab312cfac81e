#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <vector>

#include "core/engine/cache/context.hpp"
#include "core/engine/cache/conversation_summary.hpp"

namespace reprise::cache {

/// Asks the tiers how far they can take a prompt, and what they know of its conversation. It runs
/// on one of the context's threads, since a tier may be slow or far away. Destroying it never
/// waits: the thread gives up after its present call to the store.
class Search {
 public:
  struct Question {
    std::uint32_t resident = 0;         ///< Tokens whose KV is at hand.
    std::uint32_t limit = 0;            ///< The furthest place that is wanted.
    std::vector<std::uint32_t> states;  ///< Where resident resume points are, in order.
    std::vector<Key> records;           ///< The keys of the records to fetch.
    bool touch = true;
  };

  struct Answer {
    std::vector<bool> stored;  ///< For each page of the prompt.
    /// Up to here the KV can be had from what is resident and from whole pages.
    std::uint32_t reach = 0;
    std::uint32_t position = 0;                ///< The best place to resume from.
    bool fetch_point = false;                  ///< That takes a resume point from a tier.
    std::vector<ConversationSummary> records;  ///< From every tier, so some may come twice.
    Loss record_loss;
  };

  /// The context must outlive the search.
  Search(Context& context, const PageChain& prompt, Question question);

  std::future<Answer>& answer() { return answer_; }

  /// The answer if the tiers have just the pages in `stored`, and no resume point or record.
  static Answer by_pages(const Context& context, const Question& question,
                         std::vector<bool> stored);

 private:
  struct Task;

  std::shared_ptr<Task> task_;
  std::future<Answer> answer_;
  std::shared_ptr<void> interest_;  ///< The thread works while this lasts.
};

}  // namespace reprise::cache
