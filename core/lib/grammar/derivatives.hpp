// Brzozowski's derivatives: what a regular expression still asks for after one character. They give
// the states of a deterministic automaton directly, and lookahead is only an intersection to them.
#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <map>
#include <unordered_map>
#include <vector>

#include "core/lib/grammar/meter.hpp"
#include "core/lib/grammar/regex.hpp"

namespace reprise::grammar {

/// Holds terms in a normal form, so that equal terms have one id and an expression has finitely
/// many derivatives. Any call may throw TooHard.
class Derivatives {
 public:
  using Term = std::uint32_t;
  static constexpr Term kNothing = 0;
  static constexpr Term kAnything = 2;

  /// The steps have run out, or a repeated group holds an anchor or a lookahead.
  struct TooHard : std::exception {};

  /// Both must outlive it. The meter may be null.
  Derivatives(std::int64_t& steps_left, Meter* meter);

  /// The strings in which `regex` matches somewhere.
  Term search(const Regex& regex);
  Term all_of(const std::vector<Term>& terms) { return combine(Kind::all_of, terms); }

  /// `at_start`: no character has come yet, so `^` holds.
  Term after(Term term, char32_t code, bool at_start);
  bool accepts(Term term, bool at_start) const { return accepting_[term][at_start ? 1 : 0]; }

  /// All the sets of characters that the terms name.
  const std::vector<CodeSet>& sets() const { return sets_; }
  void spend(std::size_t steps);

 private:
  enum class Kind { nothing, empty, complement, start, set, sequence, repeat, any_of, all_of };
  static constexpr Term kEmpty = 1;

  struct Node {
    Kind kind = Kind::nothing;
    std::vector<Term> parts;
    std::uint32_t min = 0;  ///< For a set: its index.
    std::uint32_t max = 0;
    auto operator<=>(const Node&) const = default;
  };

  Term intern(Node node);
  bool node_accepts(const Node& node, bool at_start) const;
  Term sequence(Term first, Term second);
  Term repeat(Term part, std::uint32_t min, std::uint32_t max);
  Term complement(Term part);
  Term combine(Kind kind, const std::vector<Term>& terms);
  Term translate(const Regex& regex, Term then);
  Term derive(const Node& node, char32_t code, bool at_start);

  std::int64_t& steps_left_;
  Meter* meter_;
  std::map<Node, Term> ids_;
  std::vector<const Node*> nodes_;
  std::vector<std::array<bool, 2>> accepting_;
  std::map<CodeSet, std::uint32_t> set_ids_;
  std::vector<CodeSet> sets_;
  std::unordered_map<std::uint64_t, Term> derived_;
  int depth_ = 0;  ///< Of calls to `after`.
};

}  // namespace reprise::grammar
