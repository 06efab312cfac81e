#include "core/lib/grammar/pattern.hpp"

#include <algorithm>
#include <map>

#include "core/lib/grammar/derivatives.hpp"

namespace reprise::grammar {
namespace {

/// They are no characters, so no string goes on with one.
constexpr CodeRange kSurrogates{0xD800, 0xDFFF};

struct Alphabet {
  std::vector<char32_t> span_starts;
  std::vector<std::uint32_t> span_classes;
  std::vector<char32_t> samples;  ///< One code point of each class.
};

Alphabet partition(Derivatives& terms) {
  std::vector<CodeSet> sets = terms.sets();
  sets.push_back({kSurrogates});
  Alphabet alphabet{{0}};
  std::vector<char32_t>& starts = alphabet.span_starts;
  for (const CodeSet& codes : sets) {
    for (const CodeRange& range : codes) {
      starts.push_back(range.first);
      if (range.last < kLastCode) starts.push_back(range.last + 1);
    }
  }
  std::ranges::sort(starts);
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  terms.spend(starts.size() * (sets.size() / 4 + 1));
  std::map<std::vector<bool>, std::uint32_t> classes;
  for (const char32_t code : starts) {
    std::vector<bool> memberships;
    for (const CodeSet& codes : sets) {
      const auto range = std::ranges::lower_bound(codes, code, {}, &CodeRange::last);
      memberships.push_back(range != codes.end() && range->first <= code);
    }
    const auto [entry, is_new] = classes.try_emplace(std::move(memberships), classes.size());
    if (is_new) alphabet.samples.push_back(code);
    alphabet.span_classes.push_back(entry->second);
  }
  return alphabet;
}

}  // namespace

std::optional<Pattern> Pattern::compile(std::span<const std::string_view> regexes, Count length,
                                        std::int64_t& steps_left, Meter* meter) try {
  using Term = Derivatives::Term;
  Derivatives terms(steps_left, meter);
  std::vector<Term> searches;
  for (const std::string_view text : regexes) {
    terms.spend(text.size());
    const std::optional<Regex> regex = parse_regex(text);
    if (!regex) return {};
    searches.push_back(terms.search(*regex));
  }
  Alphabet alphabet = partition(terms);
  Pattern pattern;
  // The start is a state of its own even if its term comes again, since only there `^` holds.
  std::vector<Term> states{terms.all_of(searches)};
  std::map<Term, State> numbers;
  for (std::size_t state = 0; state < states.size(); ++state) {
    if (states.size() > kMaxPatternStates) return {};
    const Term term = states[state];
    if (term == Derivatives::kAnything) pattern.settled_ = state;
    pattern.distances_.push_back(terms.accepts(term, state == kStart) ? 0 : kUnlimited);
    terms.spend(alphabet.samples.size());
    for (const char32_t code : alphabet.samples) {
      const bool is_character = code < kSurrogates.first || code > kSurrogates.last;
      const Term next =
          is_character ? terms.after(term, code, state == kStart) : Derivatives::kNothing;
      const auto [entry, is_new] = numbers.try_emplace(next, states.size());
      if (is_new) states.push_back(next);
      pattern.next_.push_back(entry->second);
    }
  }
  pattern.span_starts_ = std::move(alphabet.span_starts);
  pattern.span_classes_ = std::move(alphabet.span_classes);
  pattern.classes_ = alphabet.samples.size();
  pattern.length_ = length;
  pattern.measure_distances();
  terms.spend(std::size_t{length.min} * (pattern.next_.size() / 16 + 1));
  pattern.look_ahead_to_min_length();
  return pattern;
} catch (const Derivatives::TooHard&) {
  return {};
}

void Pattern::measure_distances() {
  std::vector<std::vector<State>> sources(distances_.size());
  std::vector<State> queue;
  for (std::size_t state = 0; state < distances_.size(); ++state) {
    if (distances_[state] == 0) queue.push_back(state);
    for (std::size_t kind = 0; kind < classes_; ++kind) {
      sources[after_class(state, kind)].push_back(state);
    }
  }
  for (std::size_t done = 0; done < queue.size(); ++done) {
    longest_way_ = distances_[queue[done]];
    for (const State source : sources[queue[done]]) {
      if (distances_[source] != kUnlimited) continue;
      distances_[source] = longest_way_ + 1;
      queue.push_back(source);
    }
  }
}

/// From the least length on, the shortest way decides. Below it, a way may be too short.
void Pattern::look_ahead_to_min_length() {
  const std::size_t states = distances_.size();
  viable_.resize(length_.min * states);
  for (std::uint32_t length = length_.min; length-- > 0;) {
    for (std::size_t state = 0; state < states; ++state) {
      bool viable = false;
      for (std::size_t kind = 0; kind < classes_ && !viable; ++kind) {
        viable = can_finish(after_class(state, kind), length + 1);
      }
      viable_[length * states + state] = viable;
    }
  }
}

bool Pattern::can_finish(State state, std::uint32_t length) const {
  if (length < length_.min) return viable_[length * distances_.size() + state];
  return distances_[state] != kUnlimited &&
         std::uint64_t{length} + distances_[state] <= length_.max;
}

std::size_t Pattern::span_of(char32_t code) const {
  return std::ranges::upper_bound(span_starts_, code) - span_starts_.begin() - 1;
}

bool Pattern::can_take(State state, CodeRange codes, std::uint32_t length) const {
  if (codes.first > codes.last) return false;
  for (std::size_t span = span_of(codes.first);
       span < span_starts_.size() && span_starts_[span] <= codes.last; ++span) {
    if (can_finish(after_class(state, span_classes_[span]), length)) return true;
  }
  return false;
}

}  // namespace reprise::grammar
