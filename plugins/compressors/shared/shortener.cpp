#include "shortener.hpp"

#include <algorithm>
#include <string>

#include "selection.hpp"

namespace reprise::compressors {
namespace {

/// People put their request before or after what they paste.
constexpr std::size_t kRequestBytes = 512;

}  // namespace

Shortener::Shortener(sdk::History history, const Settings& settings, Scorer& scorer,
                     std::vector<std::size_t> asking)
    : history_(history),
      settings_(settings),
      scorer_(scorer),
      asking_(std::move(asking)),
      total_(history.tokens()) {
  for (std::size_t index = 0; index < history.size(); ++index) {
    tokens_.push_back(history[index].tokens);
  }
}

void Shortener::sweep(Range range, const Share& share, std::int64_t enough) {
  Words seen;
  for (std::size_t index = 0; index < range.end && total_ > enough; ++index) {
    const reprise_message& message = history_[index];
    if (message.dropped != 0) continue;
    if (history_.interrupted()) throw sdk::Failure("it was interrupted");
    for (std::size_t field = 0; field < message.field_count; ++field) {
      const std::string_view text = text_at({index, field});
      if (index >= range.first && is_open(message) && text.size() >= settings_.shortest) {
        shorten({index, field}, share(text), seen);
      }
      note_words({index, field}, seen);
    }
  }
}

void Shortener::drop(Range range) {
  history_.drop(range.first, range.end);
  for (std::size_t index = range.first; index < range.end; ++index) {
    total_ -= std::exchange(tokens_[index], 0);
  }
}

std::vector<sdk::Cut> Shortener::cuts_at(Place place) const {
  const auto found = cuts_.find(place);
  return found != cuts_.end() ? found->second
                              : sdk::cuts_of(*history_[place.first].fields[place.second]);
}

std::string_view Shortener::text_at(Place place) const {
  return sdk::text_of(*history_[place.first].fields[place.second]);
}

Query Shortener::query_for(std::size_t message) const {
  Query query;
  const auto add = [&](std::size_t index) {
    for (const reprise_field* field : fields_of(history_[index])) {
      if (index == message || query.is_full()) return;
      query.add(sdk::text_of(*field));
    }
  };
  std::size_t caller = message;
  while (caller > 0 && history_[caller].role == REPRISE_ROLE_TOOL) --caller;
  add(caller);
  std::for_each(asking_.rbegin(), asking_.rend(), add);
  return query;
}

void Shortener::shorten(Place place, double share, const Words& seen) {
  const std::string_view text = text_at(place);
  const std::vector<sdk::Cut> earlier = cuts_at(place);
  const std::string before = sdk::shortened(text, earlier);
  double budget = share * text.size();
  if (before.size() <= budget || failed_.contains(place)) return;

  const Passage passage(text);
  Scores scores;
  try {
    scores = scorer_.score(passage, seen);
  } catch (const std::exception& fault) {
    failed_.insert(place);
    return history_.warn("the scorer failed, so message " + std::to_string(place.first) +
                         " was left whole: " + fault.what());
  }
  Query query = query_for(place.first);
  std::size_t edge = 1;
  if (history_[place.first].role == REPRISE_ROLE_USER) {
    edge = std::clamp<std::size_t>(budget * settings_.anchors / 4, 1, kRequestBytes);
    query.add(text.substr(text.size() - edge));
  }
  const auto anchors = find_anchors(passage, query, edge);

  // What is kept is denser than the rest, so a share of the bytes is often more of the tokens.
  const std::int64_t whole = history_.count_tokens(text);
  const double most = share * whole;
  std::vector<sdk::Cut> cuts;
  std::int64_t left = 0;
  for (double step = 1; true; step *= 0.99) {
    cuts = choose_cuts({passage, scores, anchors, settings_.anchors, earlier}, budget);
    left = history_.count_tokens(sdk::shortened(text, cuts));
    if (left <= most || budget < 1) break;
    budget *= step * most / left;
  }
  if (cuts == earlier) return;
  history_.cut(place.first, place.second, cuts);
  cuts_[place] = std::move(cuts);
  // A template may have shown less of the message than was cut: old reasoning, for one.
  const std::int64_t saved = std::min(
      (earlier.empty() ? whole : history_.count_tokens(before)) - left, tokens_[place.first]);
  tokens_[place.first] -= saved;
  total_ -= saved;
}

void Shortener::note_words(Place place, Words& seen) const {
  const std::string_view text = text_at(place);
  std::size_t done = 0;
  const auto note_up_to = [&](std::size_t end) {
    for (const std::string_view word : words_in(text.substr(done, end - done))) seen.insert(word);
  };
  for (const sdk::Cut& cut : cuts_at(place)) {
    note_up_to(cut.begin);
    done = cut.end;
  }
  note_up_to(text.size());
}

}  // namespace reprise::compressors
