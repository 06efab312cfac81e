#include "core/engine/cache/search.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/engine/cache/summary_format.hpp"
#include "core/lib/base/error.hpp"

namespace reprise::cache {
namespace {

constexpr std::uint32_t kMostPointsAsked = 8192;
constexpr std::size_t kLikelyRecordBytes = 512 << 10;

/// A resume point brings its own tokens, up to the end of the page after those within reach.
std::uint32_t furthest_point(std::uint32_t reach, std::uint32_t limit) {
  return std::min(limit, page_start(reach) + kPageTokens - 1);
}

}  // namespace

struct Search::Task {
  Answer run() const {
    Store& store = *context.store;
    const std::span<const Key> pages = prompt.pages();
    // Resident pages are asked about too, so that what a tier has lost is written again.
    Answer answer = by_pages(context, question, store.contains(pages));
    const std::uint32_t point =
        last_point(answer.position, furthest_point(answer.reach, question.limit));
    answer.fetch_point = point > answer.position;
    answer.position = point;
    if (question.touch && point > 0) {
      std::vector<Key> used(pages.begin(), pages.begin() + point / kPageTokens);
      used.push_back(prompt.point(point));
      store.touch(used);
    }
    for (const Key& key : question.records) {
      if (interest.expired()) break;
      for (const Fetched& copy : store.fetch_copies(key, kLikelyRecordBytes)) take(copy, answer);
    }
    return answer;
  }

  /// A point's key depends on its position, so each is tried: a page's worth at first, where the
  /// point usually is, and then more and more at once.
  std::uint32_t last_point(std::uint32_t above, std::uint32_t up_to) const {
    for (std::uint32_t most = kPageTokens; up_to > above && !interest.expired();
         most = std::min(4 * most, kMostPointsAsked)) {
      std::vector<Key> keys(std::min(most, up_to - above));
      for (std::size_t back = 0; back < keys.size(); ++back)
        keys[back] = prompt.point(up_to - back);
      const std::vector<bool> found = context.store->contains(keys);
      const auto first = std::find(found.begin(), found.end(), true);
      if (first != found.end()) return up_to - (first - found.begin());
      up_to -= keys.size();
    }
    return above;
  }

  static void take(const Fetched& copy, Answer& answer) {
    Loss loss = copy.loss;
    try {
      if (copy.payload) {
        std::ranges::move(parse_records(copy.payload->bytes()), std::back_inserter(answer.records));
      }
    } catch (const Error& error) {
      loss = {Loss::Kind::damaged, error.what()};
    }
    if (answer.record_loss.kind == Loss::Kind::unknown) answer.record_loss = std::move(loss);
  }

  Context& context;
  const PageChain prompt;
  const Question question;
  const std::weak_ptr<void> interest;
  std::promise<Answer> result;
};

Search::Search(Context& context, const PageChain& prompt, Question question)
    : interest_(std::make_shared<char>()) {
  if (context.store == nullptr) {
    std::promise<Answer> result;
    result.set_value(by_pages(context, question, std::vector<bool>(prompt.pages().size())));
    answer_ = result.get_future();
    return;
  }
  task_ = std::make_shared<Task>(Task{context, prompt, std::move(question), interest_});
  answer_ = task_->result.get_future();
  // While a tier hangs, the searches that were given up pile up here, so they hold no prompt.
  context.searches.post([waiting = std::weak_ptr(task_)] {
    const std::shared_ptr<Task> task = waiting.lock();
    if (!task) return;
    try {
      const auto start = std::chrono::steady_clock::now();
      Answer answer = task->run();
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      if (taken.count() < task->context.search_seconds)
        task->context.search_seconds = taken.count();
      ++task->context.answers;
      task->result.set_value(std::move(answer));
    } catch (const std::exception&) {
      task->result.set_exception(std::current_exception());
    }
  });
}

Search::Answer Search::by_pages(const Context& context, const Question& question,
                                std::vector<bool> stored) {
  Answer answer{std::move(stored)};
  std::uint32_t count = std::min(question.resident, question.limit) / kPageTokens;
  while (count < question.limit / kPageTokens && answer.stored[count]) ++count;
  answer.reach = std::min(question.limit, std::max(question.resident, count * kPageTokens));
  if (!context.hybrid()) answer.position = answer.reach;
  for (const std::uint32_t state : question.states) {
    if (state <= furthest_point(answer.reach, question.limit)) answer.position = state;
  }
  return answer;
}

}  // namespace reprise::cache
