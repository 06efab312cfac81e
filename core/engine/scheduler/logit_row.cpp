#include "core/engine/scheduler/logit_row.hpp"

#include <algorithm>
#include <cmath>

#include "core/lib/base/logits.hpp"

namespace reprise {

LogitRow::LogitRow(const Feed& feed, std::size_t index, std::size_t width, std::size_t known)
    : holder_(feed.shortlists != nullptr ? feed.sequence : nullptr),
      index_(index),
      known_(known),
      whole_(feed.logits.subspan(index * width, width)) {
  if (holder_ == nullptr) return;
  const Shortlists& all = *feed.shortlists;
  const auto share = [&](std::size_t which) {
    const float given = all.shares[2 * index + which];
    return given > 0 && std::isfinite(given) ? std::min(given, 1.0F) : NAN;
  };
  const std::size_t length = all.tokens.size() / (all.shares.size() / 2);
  std::vector<Logprob> entries;
  for (std::size_t at = index * length; at < (index + 1) * length; ++at) {
    if (static_cast<std::size_t>(all.tokens[at]) >= known || !std::isfinite(all.logits[at])) return;
    entries.push_back({all.tokens[at], all.logits[at]});
  }
  if (std::isnan(share(0))) return;
  std::ranges::sort(entries, {}, &Logprob::token);
  shortlist_ = {{}, {}, std::ranges::min(entries, {}, &Logprob::value).value, share(0), share(1)};
  for (const Logprob& entry : entries) {
    shortlist_.tokens.push_back(entry.token);
    shortlist_.logits.push_back(entry.value);
  }
}

std::span<const float> LogitRow::whole() {
  if (holder_ != nullptr) holder_->read_logits(index_, whole_);
  holder_ = nullptr;
  return whole_;
}

ScoredToken LogitRow::score(Token chosen, std::size_t top) {
  const Shortlist& list = shortlist_;
  const auto place = std::ranges::find(list.tokens, chosen);
  // A token at the floor may tie with one that is not listed, and has a lower id.
  if (place == list.tokens.end() ||
      top + std::ranges::count(list.logits, list.floor) > list.logits.size()) {
    return reprise::score(whole(), chosen, top, known_);
  }
  ScoredToken scored = reprise::score(list.logits, static_cast<Token>(place - list.tokens.begin()),
                                      top, list.logits.size());
  const auto in_row = [&](Logprob it) -> Logprob {
    return {list.tokens[it.token], static_cast<float>(it.value + std::log(list.share))};
  };
  scored.chosen = in_row(scored.chosen);
  std::ranges::transform(scored.top, scored.top.begin(), in_row);
  return scored;
}

}  // namespace reprise
