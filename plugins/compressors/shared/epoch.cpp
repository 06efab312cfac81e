#include "epoch.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "shortener.hpp"

namespace reprise::compressors {
namespace {

/// What the host puts in the place of dropped turns, and a margin for the estimates.
constexpr std::int64_t kStandInTokens = 64;

/// Of a turn: `notable` has a system message or a picture, and `request` the user's latest words.
enum class Worth { plain, notable, request };

bool is_reply(sdk::History history, std::size_t index) {
  return history[index].role == REPRISE_ROLE_ASSISTANT;
}

bool starts_turn(sdk::History history, std::size_t index) {
  return index > 0 && is_reply(history, index) && !is_reply(history, index - 1);
}

/// Where the messages start that the model has not answered yet.
std::size_t start_of_news(sdk::History history) {
  std::size_t index = history.size();
  while (index > 0 && is_reply(history, index - 1)) --index;  // A reply that is to be continued.
  while (index > 0 && !is_reply(history, index - 1)) --index;
  return index;
}

/// The length to which the longest are cut, so that the sum is `budget` and short ones stay whole.
double common_length(std::vector<std::int64_t> lengths, double budget) {
  std::ranges::sort(lengths);
  std::size_t whole = 0;
  while (whole + 1 < lengths.size() && lengths[whole] * (lengths.size() - whole) <= budget) {
    budget -= lengths[whole++];
  }
  return budget / (lengths.size() - whole);
}

class Epoch {
 public:
  Epoch(sdk::History history, const Settings& settings, const Marks& marks, Scorer& scorer)
      : history_(history),
        settings_(settings),
        marks_(marks),
        opening_(end_of_opening(history)),
        news_(start_of_news(history)),
        hot_(start_of_hot_window()),
        shortener_(history, settings, scorer, asking()) {}

  std::string run() {
    const std::vector<std::int64_t> lengths = long_news();
    const std::int64_t length = std::accumulate(lengths.begin(), lengths.end(), std::int64_t{0});
    const bool may_age = settings_.scope == Scope::aged_and_oversized && hot_ > opening_;
    const bool is_oversized = length > marks_.oversized || kept_with(news_) > marks_.ceiling;
    const bool would_fit = history_.tokens() - length < (marks_.ceiling + marks_.context) / 2;
    if (length > 0 && is_oversized && (would_fit || !may_age)) {
      pflash(lengths, length);
      return "pflash";
    }
    if (!may_age) return "verbatim";
    flowkv();
    return "flowkv";
  }

 private:
  /// The prompt's length without the messages that have aged, if those from `hot` on have not.
  std::int64_t kept_with(std::size_t hot) const {
    std::int64_t tokens = history_.tokens();
    for (std::size_t index = opening_; index < hot; ++index) tokens -= history_[index].tokens;
    return tokens;
  }

  /// It has all the news, and gives up the rest only if that would not fit.
  std::size_t start_of_hot_window() const {
    const std::size_t count = std::min(settings_.hot_messages, history_.size());
    std::size_t hot = std::min(history_.size() - count, news_);
    while (hot < news_ && kept_with(hot) > marks_.ceiling) ++hot;
    return hot;
  }

  std::size_t last_user_message() const {
    std::size_t index = history_.size();
    while (index > 0 && history_[--index].role != REPRISE_ROLE_USER) {
    }
    return index;
  }

  std::vector<std::size_t> asking() const {
    std::vector<std::size_t> messages;
    const std::size_t last_user = last_user_message();
    for (std::size_t index = 0; index < history_.size(); ++index) {
      const bool is_user = history_[index].role == REPRISE_ROLE_USER;
      const bool is_near = index < opening_ || index >= hot_ || index == last_user;
      if (is_near && (is_user || is_reply(history_, index))) messages.push_back(index);
    }
    return messages;
  }

  /// Up to a reply that is to be continued.
  Range news() const {
    std::size_t end = news_;
    while (end < history_.size() && !is_reply(history_, end)) ++end;
    return {news_, end};
  }

  /// In tokens, each text of the news that is long enough to cut.
  std::vector<std::int64_t> long_news() const {
    std::vector<std::int64_t> lengths;
    for (auto [index, end] = news(); index < end; ++index) {
      if (!is_open(history_[index])) continue;
      for (const reprise_field* field : fields_of(history_[index])) {
        if (field->length < settings_.shortest) continue;
        lengths.push_back(history_.count_tokens(sdk::text_of(*field)));
      }
    }
    return lengths;
  }

  /// It changes nothing that the model has read, so the cache is whole.
  void pflash(const std::vector<std::int64_t>& lengths, std::int64_t length) {
    const std::int64_t rest = history_.tokens() - length;
    const std::int64_t room = std::max(marks_.ceiling - rest, (marks_.context - rest) / 2);
    if (room <= 0) return;
    const double most = common_length(
        lengths, std::min<double>(settings_.keep * length, std::min(marks_.oversized, room)));
    const auto share = [&](std::string_view text) {
      return most / std::max(history_.count_tokens(text), 1U);
    };
    shortener_.sweep(news(), share, 0);
    if (shortener_.tokens() == history_.tokens()) return;
    history_.warn("the newest input was oversized, so the model sees about " +
                  std::to_string(shortener_.tokens() - rest) + " of its " + std::to_string(length) +
                  " tokens");
  }

  void flowkv() {
    const Range aged{opening_, hot_};
    shortener_.sweep(
        aged, [&](std::string_view) { return settings_.keep; }, marks_.low);
    // A failure is no reason to lose more, while the prompt fits.
    if (shortener_.has_failed() && shortener_.tokens() <= marks_.ceiling) return;

    // Nor is a large hot window, which the next epoch will cut, or a large system prompt.
    const std::int64_t kept = kept_with(hot_);
    const std::int64_t spare = std::min(marks_.low, marks_.ceiling - kept) / 2;
    const std::int64_t target = std::max(marks_.low, kept + spare);
    shortener_.sweep(
        aged, [&](std::string_view) { return settings_.least_keep; }, target);
    if (!settings_.drop_turns || shortener_.tokens() <= target) return;
    drop_turns(target - kStandInTokens, Worth::plain);
    if (shortener_.tokens() > marks_.high) drop_turns(target - kStandInTokens, Worth::notable);
    if (shortener_.tokens() > marks_.ceiling) drop_turns(target - kStandInTokens, Worth::request);
  }

  /// Those of exactly this worth, the oldest first.
  void drop_turns(std::int64_t target, Worth wanted) {
    const std::size_t last_user = last_user_message();
    std::size_t first = opening_;
    Worth worth = Worth::plain;
    for (std::size_t index = first; index <= hot_ && index < history_.size(); ++index) {
      if (index > first && starts_turn(history_, index)) {
        if (shortener_.tokens() <= target) return;
        if (history_[first].dropped == 0 && worth == wanted) shortener_.drop({first, index});
        first = index;
        worth = Worth::plain;
      }
      const reprise_message& message = history_[index];
      if (index == last_user) worth = Worth::request;
      if (message.attachments > 0 || message.role == REPRISE_ROLE_SYSTEM) {
        worth = std::max(worth, Worth::notable);
      }
    }
  }

  sdk::History history_;
  const Settings& settings_;
  const Marks& marks_;
  std::size_t opening_;
  std::size_t news_;
  std::size_t hot_;
  Shortener shortener_;
};

}  // namespace

std::size_t end_of_opening(sdk::History history) {
  std::size_t index = 0;
  while (index < history.size() && history[index].role != REPRISE_ROLE_USER) ++index;
  if (index == history.size()) index = 0;
  while (index < history.size() && !starts_turn(history, index)) ++index;
  return index;
}

std::string run_epoch(sdk::History history, const Settings& settings, const Marks& marks,
                      Scorer& scorer) {
  return Epoch(history, settings, marks, scorer).run();
}

}  // namespace reprise::compressors
