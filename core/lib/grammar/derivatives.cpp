#include "core/lib/grammar/derivatives.hpp"

#include <algorithm>

namespace reprise::grammar {
namespace {

constexpr std::size_t kStepsPerTerm = 8;
constexpr std::uint64_t kBytesPerPatternStep = 16;
constexpr int kMaxDerivationDepth = 512;

bool has_assertion(const Regex& regex) {
  return regex.kind >= Regex::Kind::start || std::ranges::any_of(regex.parts, has_assertion);
}

}  // namespace

Derivatives::Derivatives(std::int64_t& steps_left, Meter* meter)
    : steps_left_(steps_left), meter_(meter) {
  intern({Kind::nothing});
  intern({Kind::empty});
  intern({Kind::complement, {kNothing}});
}

void Derivatives::spend(std::size_t steps) {
  if ((steps_left_ -= static_cast<std::int64_t>(steps)) < 0) throw TooHard();
  if (meter_ != nullptr) meter_->add(steps * kBytesPerPatternStep);
}

Derivatives::Term Derivatives::intern(Node node) {
  const auto [entry, is_new] = ids_.try_emplace(std::move(node), nodes_.size());
  const Node& held = entry->first;
  spend((is_new ? kStepsPerTerm : 1) + held.parts.size() / 4);
  if (is_new) {
    nodes_.push_back(&held);
    accepting_.push_back({node_accepts(held, false), node_accepts(held, true)});
  }
  return entry->second;
}

bool Derivatives::node_accepts(const Node& node, bool at_start) const {
  const auto part_accepts = [&](Term part) { return accepts(part, at_start); };
  switch (node.kind) {
    case Kind::nothing:
    case Kind::set:
      return false;
    case Kind::start:
      return at_start;
    case Kind::complement:
      return !part_accepts(node.parts.front());
    case Kind::repeat:
      return node.min == 0;
    case Kind::any_of:
      return std::ranges::any_of(node.parts, part_accepts);
    default:
      return std::ranges::all_of(node.parts, part_accepts);
  }
}

Derivatives::Term Derivatives::sequence(Term first, Term second) {
  if (first == kNothing || second == kNothing) return kNothing;
  if (first == kEmpty || second == kEmpty) return first == kEmpty ? second : first;
  // Sequences nest to the right.
  std::vector<Term> heads;
  for (; nodes_[first]->kind == Kind::sequence; first = nodes_[first]->parts.back()) {
    heads.push_back(nodes_[first]->parts.front());
  }
  heads.push_back(first);
  for (; !heads.empty(); heads.pop_back())
    second = intern({Kind::sequence, {heads.back(), second}});
  return second;
}

Derivatives::Term Derivatives::repeat(Term part, std::uint32_t min, std::uint32_t max) {
  if (max == 0) return kEmpty;
  return intern({Kind::repeat, {part}, accepts(part, false) ? 0 : min, max});
}

Derivatives::Term Derivatives::complement(Term part) {
  const Node& node = *nodes_[part];
  return node.kind == Kind::complement ? node.parts.front() : intern({Kind::complement, {part}});
}

Derivatives::Term Derivatives::combine(Kind kind, const std::vector<Term>& terms) {
  const Term neutral = kind == Kind::any_of ? kNothing : kAnything;
  const Term absorbing = kind == Kind::any_of ? kAnything : kNothing;
  std::vector<Term> parts;
  for (const Term term : terms) {
    if (term == absorbing) return absorbing;
    const Node& node = *nodes_[term];
    if (node.kind == kind) {
      parts.insert(parts.end(), node.parts.begin(), node.parts.end());
    } else if (term != neutral) {
      parts.push_back(term);
    }
  }
  spend(parts.size() / 4);
  std::ranges::sort(parts);
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  if (parts.size() < 2) return parts.empty() ? neutral : parts.front();
  return intern({kind, std::move(parts)});
}

Derivatives::Term Derivatives::search(const Regex& regex) {
  const Term here = translate(regex, kAnything);
  const auto is_anchored = [](const Regex& branch) {
    return !branch.parts.empty() && branch.parts.front().kind == Regex::Kind::start;
  };
  return std::ranges::all_of(regex.parts, is_anchored) ? here : sequence(kAnything, here);
}

/// `regex` followed by `then`, which reaches to the end of the string. An assertion is about that.
Derivatives::Term Derivatives::translate(const Regex& regex, Term then) {
  spend(1);
  switch (regex.kind) {
    case Regex::Kind::character: {
      const auto [entry, is_new] = set_ids_.try_emplace(regex.codes, sets_.size());
      if (is_new) sets_.push_back(regex.codes);
      return sequence(intern({Kind::set, {}, entry->second}), then);
    }
    case Regex::Kind::sequence:
      for (auto part = regex.parts.rbegin(); part != regex.parts.rend(); ++part) {
        then = translate(*part, then);
      }
      return then;
    case Regex::Kind::choice: {
      std::vector<Term> branches;
      branches.reserve(regex.parts.size());
      for (const Regex& part : regex.parts) branches.push_back(translate(part, then));
      return combine(Kind::any_of, branches);
    }
    case Regex::Kind::repeat:
      if (regex.min == 0 && regex.max == 1) {
        return combine(Kind::any_of, {then, translate(regex.parts.front(), then)});
      }
      if (has_assertion(regex)) throw TooHard();
      return sequence(repeat(translate(regex.parts.front(), kEmpty), regex.min, regex.max), then);
    case Regex::Kind::start:
      return sequence(intern({Kind::start}), then);
    case Regex::Kind::end:
      return all_of({kEmpty, then});
    case Regex::Kind::ahead:
      return all_of({translate(regex.parts.front(), kAnything), then});
    case Regex::Kind::not_ahead:
      break;
  }
  return all_of({complement(translate(regex.parts.front(), kAnything)), then});
}

Derivatives::Term Derivatives::after(Term term, char32_t code, bool at_start) {
  const Node& node = *nodes_[term];
  if (node.kind == Kind::set) {
    const CodeSet& codes = sets_[node.min];
    const auto range = std::ranges::lower_bound(codes, code, {}, &CodeRange::last);
    return range != codes.end() && range->first <= code ? kEmpty : kNothing;
  }
  if (node.parts.empty()) return kNothing;
  const std::uint64_t key = std::uint64_t{term} << 32 | code << 1 | (at_start ? 1 : 0);
  if (const auto known = derived_.find(key); known != derived_.end()) return known->second;
  spend(2);
  if (++depth_ > kMaxDerivationDepth) throw TooHard();
  const Term result = derive(node, code, at_start);
  --depth_;
  return derived_[key] = result;
}

Derivatives::Term Derivatives::derive(const Node& node, char32_t code, bool at_start) {
  const Term first = after(node.parts.front(), code, at_start);
  if (node.kind == Kind::complement) return complement(first);
  if (node.kind == Kind::repeat) {
    return sequence(first, repeat(node.parts.front(), std::max(node.min, 1U) - 1,
                                  node.max == UINT32_MAX ? node.max : node.max - 1));
  }
  if (node.kind == Kind::sequence) {
    const Term within = sequence(first, node.parts.back());
    if (!accepts(node.parts.front(), at_start)) return within;
    return combine(Kind::any_of, {within, after(node.parts.back(), code, at_start)});
  }
  spend(node.parts.size() / 4);
  std::vector<Term> parts;
  parts.reserve(node.parts.size());
  for (const Term part : node.parts) parts.push_back(after(part, code, at_start));
  return combine(node.kind, parts);
}

}  // namespace reprise::grammar
