#include "core/cli/simulate/optimum.hpp"

#include <map>
#include <unordered_map>

namespace reprise::simulate {

Optimum::Optimum(const Trace& trace) : next_uses_(trace.events.size()) {
  // A page that a reply will write again need not be kept until then.
  constexpr std::uint32_t kNone = 0;
  std::unordered_map<PageId, std::uint32_t> next_use;
  for (auto index = static_cast<std::uint32_t>(trace.events.size()); index-- > 0;) {
    const Event& event = trace.events[index];
    const TracedRequest& request = trace.requests[event.request];
    for (const PageId page : event.is_end ? request.reply() : request.prompt()) {
      std::uint32_t& next = next_use[page];
      if (next != kNone) next_uses_[index].push_back(next);
      next = event.is_end ? kNone : index;
    }
  }
  pages_ = next_use.size();
}

/// Pages with the same next use are worth the same, so it only counts them.
std::uint64_t Optimum::hits(std::uint64_t capacity) const {
  std::map<std::uint32_t, std::uint64_t> kept_for;
  std::uint64_t held = 0, hits = 0;
  for (std::uint32_t event = 0; event < next_uses_.size(); ++event) {
    if (const auto due = kept_for.extract(event)) {
      hits += due.mapped();
      held -= due.mapped();
    }
    for (const std::uint32_t next : next_uses_[event]) ++kept_for[next];
    for (held += next_uses_[event].size(); held > capacity; --held) {
      const auto furthest = std::prev(kept_for.end());
      if (--furthest->second == 0) kept_for.erase(furthest);
    }
  }
  return hits;
}

}  // namespace reprise::simulate
