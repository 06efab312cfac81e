#include "core/cache/search.hpp"

#include <algorithm>
#include <utility>

namespace reprise::cache {

Search::Search(const Context& context, const Trail& prompt, Question question)
    : context_(context), prompt_(prompt) {
  answer_ = std::async(context.store != nullptr ? std::launch::async : std::launch::deferred,
                       [this, asked = std::move(question)] { return run(asked); });
}

Search::Answer Search::run(const Question& question) const {
  Store* const store = context_.store;
  const std::span<const Key> pages = prompt_.pages();
  Answer answer;
  // Resident pages are asked about too, so that what a tier has lost is written again.
  answer.stored = store != nullptr ? store->contains(pages) : std::vector<bool>(pages.size());
  std::uint32_t count = std::min(question.resident, question.limit) / kPageTokens;
  while (count < question.limit / kPageTokens && answer.stored[count]) ++count;
  answer.reach = std::min(question.limit, std::max(question.resident, count * kPageTokens));

  // A resume point brings its own tokens, up to the end of the next page.
  const std::uint32_t top = std::min(question.limit, (count + 1) * kPageTokens - 1);
  if (!context_.hybrid()) answer.position = answer.reach;
  for (const std::uint32_t state : question.states) {
    if (state <= top) answer.position = state;
  }
  if (store == nullptr) return answer;

  const std::uint32_t point = last_point(answer.position, top);
  answer.fetch_point = point > answer.position;
  answer.position = point;
  if (question.touch && point > 0) {
    std::vector<Key> used(pages.begin(), pages.begin() + point / kPageTokens);
    used.push_back(prompt_.point(point));
    store->touch(used);
  }
  for (const Key& key : question.records) {
    if (abandoned_) break;
    Fetched fetched = store->fetch(key).get();
    if (fetched.payload || answer.records.loss.kind == Loss::Kind::unknown) {
      answer.records = std::move(fetched);
    }
    if (answer.records.payload) break;
  }
  return answer;
}

/// A point's key depends on its position, so each is tried, a page's worth at a time.
std::uint32_t Search::last_point(std::uint32_t above, std::uint32_t up_to) const {
  while (up_to > above && !abandoned_) {
    std::vector<Key> keys(std::min(kPageTokens, up_to - above));
    for (std::size_t back = 0; back < keys.size(); ++back) keys[back] = prompt_.point(up_to - back);
    const std::vector<bool> found = context_.store->contains(keys);
    const auto first = std::find(found.begin(), found.end(), true);
    if (first != found.end()) return up_to - (first - found.begin());
    up_to -= keys.size();
  }
  return above;
}

}  // namespace reprise::cache
