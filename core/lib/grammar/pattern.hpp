// The strings that some regular expressions and a length allow, as a deterministic automaton over
// code points that knows from which of its states a string can still be finished.
//
// It is no library's. XGrammar 0.2.9 lacks the lookahead that zod's formats use, and drops lengths
// beside a pattern. PCRE2 cannot say whether a match is still possible, so it judges only finished
// values.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/lib/grammar/meter.hpp"
#include "core/lib/grammar/regex.hpp"
#include "core/lib/grammar/rules.hpp"

namespace reprise::grammar {

inline constexpr std::size_t kMaxPatternStates = 4096;

class Pattern {
 public:
  using State = std::uint16_t;
  static constexpr State kStart = 0;

  /// A string must match each expression somewhere. Nothing if parse_regex refuses one, if a
  /// repeated group holds an anchor or a lookahead, or if the automaton needs over
  /// kMaxPatternStates states or more than `steps_left`, from which its cost is taken.
  static std::optional<Pattern> compile(std::span<const std::string_view> regexes, Count length,
                                        std::int64_t& steps_left, Meter* meter = nullptr);

  /// What it has allocated.
  std::uint64_t bytes() const {
    return heap_bytes(span_starts_) + heap_bytes(span_classes_) + heap_bytes(next_) +
           heap_bytes(distances_) + heap_bytes(viable_) / 8;
  }

  State after(State state, char32_t code) const { return after_class(state, class_of(code)); }
  /// Whether a string may end here, as far as the expressions go.
  bool accepts(State state) const { return distances_[state] == 0; }
  /// Whether a string that is in this state after `length` characters can be completed.
  bool can_finish(State state, std::uint32_t length) const;
  /// The same after one of `codes`, which `length` includes.
  bool can_take(State state, CodeRange codes, std::uint32_t length) const;
  /// The expressions are met, whatever follows.
  bool is_settled(State state) const { return state == settled_; }
  /// No state needs more characters than this to be accepted, if it ever can be.
  std::uint32_t longest_way() const { return longest_way_; }

 private:
  std::size_t span_of(char32_t code) const;
  std::size_t class_of(char32_t code) const { return span_classes_[span_of(code)]; }
  State after_class(std::size_t state, std::size_t kind) const {
    return next_[state * classes_ + kind];
  }
  void measure_distances();
  void look_ahead_to_min_length();

  // Code points that no expression tells apart form a class, which is some spans of them.
  std::vector<char32_t> span_starts_;
  std::vector<std::uint32_t> span_classes_;
  std::size_t classes_ = 0;
  std::vector<State> next_;               ///< By state, and then by class.
  std::vector<std::uint32_t> distances_;  ///< The fewest characters to acceptance; or kUnlimited.
  std::vector<bool> viable_;              ///< By length below the least, and then by state.
  std::optional<State> settled_;
  std::uint32_t longest_way_ = 0;
  Count length_;
};

}  // namespace reprise::grammar
