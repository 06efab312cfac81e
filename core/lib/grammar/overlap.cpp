#include "core/lib/grammar/overlap.hpp"

#include <algorithm>

namespace reprise::grammar {
namespace {

class Overlap {
 public:
  explicit Overlap(const std::deque<Rule>& rules) : rules_(rules) {}

  bool exclusive(RuleId one, RuleId other, int depth = 0) {
    constexpr int kMaxPropertyDepth = 2;
    const std::vector<const Rule*> ones = implied(one);
    const std::vector<const Rule*> others = implied(other);
    unsigned types = kAllTypes;
    for (const Rule* rule : ones) types &= rule->types;
    for (const Rule* rule : others) types &= rule->types;
    if (!spend()) return false;
    if (types == 0) return true;
    const bool by_property = types == kObject && depth < kMaxPropertyDepth;
    for (const Rule* left : ones) {
      for (const Rule* right : others) {
        if (!spend()) return false;
        if (scalars_differ(*left, *right)) return true;
        if (by_property &&
            (required_differ(*left, *right, depth) || required_differ(*right, *left, depth))) {
          return true;
        }
      }
    }
    return false;
  }

 private:
  bool spend() { return --steps_left_ > 0; }

  /// The rule, and the first few that must hold with it.
  std::vector<const Rule*> implied(RuleId id) const {
    constexpr std::size_t kMost = 16;
    std::vector<const Rule*> found{&rules_[id]};
    for (std::size_t next = 0; next < found.size(); ++next) {
      for (const RuleId part : found[next]->all_of) {
        if (found.size() == kMost) return found;
        found.push_back(&rules_[part]);
      }
    }
    return found;
  }

  bool scalars_differ(const Rule& left, const Rule& right) {
    if (!left.scalars || !right.scalars) return false;
    const auto& theirs = *right.scalars;
    return std::ranges::all_of(
        *left.scalars, [&](const auto& entry) { return spend() && !theirs.contains(entry.first); });
  }

  bool required_differ(const Rule& left, const Rule& right, int depth) {
    for (const std::string& name : left.required) {
      if (!spend()) return false;
      if (exclusive(left.property(name), right.property(name), depth + 1)) return true;
    }
    return false;
  }

  const std::deque<Rule>& rules_;
  std::int64_t steps_left_ = 500'000;
};

}  // namespace

bool are_exclusive(const std::deque<Rule>& rules, const std::vector<std::vector<RuleId>>& lists) {
  Overlap overlap(rules);
  for (const std::vector<RuleId>& branches : lists) {
    for (std::size_t one = 0; one < branches.size(); ++one) {
      for (std::size_t other = 0; other < one; ++other) {
        if (!overlap.exclusive(branches[one], branches[other])) return false;
      }
    }
  }
  return true;
}

}  // namespace reprise::grammar
