#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <vector>

#include "core/cache/context.hpp"

namespace reprise::cache {

/// Asks the tiers how far they can take a prompt. It runs on a thread of its own, since a tier may
/// be slow or far away.
class Search {
 public:
  struct Question {
    std::uint32_t resident = 0;         ///< Tokens whose KV is at hand.
    std::uint32_t limit = 0;            ///< The furthest place that is wanted.
    std::vector<std::uint32_t> states;  ///< Where resident resume points are, in order.
    std::vector<Key> records;           ///< The first of these that is there is fetched.
    bool touch = true;
  };

  struct Answer {
    std::vector<bool> stored;  ///< For each page of the prompt.
    /// Up to here the KV can be had from what is resident and from whole pages.
    std::uint32_t reach = 0;
    std::uint32_t position = 0;  ///< The best place to resume from.
    bool fetch_point = false;    ///< That takes a resume point from a tier.
    Fetched records;
  };

  /// The context and the trail must outlive the search, and the trail must not change.
  Search(const Context& context, const Trail& prompt, Question question);
  /// Waits for one call to the store, at most.
  ~Search() { abandoned_ = true; }

  std::future<Answer>& answer() { return answer_; }

 private:
  Answer run(const Question& question) const;
  std::uint32_t last_point(std::uint32_t above, std::uint32_t up_to) const;

  const Context& context_;
  const Trail& prompt_;
  std::atomic<bool> abandoned_ = false;
  std::future<Answer> answer_;  ///< Last: its destructor waits for the thread.
};

}  // namespace reprise::cache
