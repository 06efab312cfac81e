#include "core/cli/simulate/resume_plan.hpp"

#include <algorithm>
#include <map>

#include "core/engine/cache/page_chain.hpp"

namespace reprise::simulate {
namespace {

using cache::kPageTokens;

constexpr std::uint32_t kPagesBetweenPlaces = 1024 / kPageTokens;
/// The points of a conversation's older branches are left to the tiers' eviction.
constexpr std::size_t kMostBranches = 16;

}  // namespace

ResumePlan::Points ResumePlan::begin(const TracedRequest& request, std::uint32_t resumed,
                                     std::uint32_t known) {
  std::deque<Branch>& branches = conversations_[request.conversation];
  const auto common_with = [&](const Branch& it) -> std::uint32_t {
    return std::ranges::mismatch(request.prompt(), it.turn->pages).in2 - it.turn->pages.begin();
  };
  const auto closest = std::ranges::max_element(branches, {}, common_with);
  Branch branch{.turn = &request, .fork = known > resumed ? known : 0};
  bool follows = false;
  if (closest != branches.end()) {
    const std::uint32_t common = common_with(*closest);
    // A prompt's last page may hold the header of its reply, which the next prompt spells anew.
    follows = common + 1 >= closest->turn->prompt_pages;
    const std::set<std::uint32_t>& starts = closest->message_starts;
    branch.message_starts = {starts.begin(), starts.upper_bound(common)};
    if (follows) {
      branch.question = closest->turn->ending == REPRISE_ENDED_TURN ? common : closest->question;
      branch.fork = closest->fork;
    }
  }

  Points points{choose(branch)};
  const std::set<std::uint32_t> newest{request.prompt_pages,
                                       static_cast<std::uint32_t>(request.pages.size())};
  branch.message_starts.insert(newest.begin(), newest.end());
  branch.points = points.optional;
  branch.points.insert(newest.begin(), newest.end());
  branch.points.insert(resumed);
  branch.points.erase(0);
  for (const std::uint32_t point : branch.points) ++wanted_[request.pages[point - 1]];
  if (follows) {
    for (const std::uint32_t point : closest->points) {
      const PageId page = closest->turn->pages[point - 1];
      if (--wanted_[page] > 0) continue;
      wanted_.erase(page);
      points.superseded.push_back(page);
    }
    branches.erase(closest);
  }
  branches.push_front(std::move(branch));
  if (branches.size() > kMostBranches) branches.pop_back();
  return points;
}

std::set<std::uint32_t> ResumePlan::choose(const Branch& branch) const {
  const std::uint32_t end = branch.turn->prompt_pages;
  const std::uint32_t preamble = branch.turn->preamble_tokens / kPageTokens;
  std::map<std::uint32_t, std::int32_t> kinds;
  for (std::uint32_t at = kPagesBetweenPlaces; at < end; at += kPagesBetweenPlaces) {
    kinds[at] = REPRISE_PLACE_WITHIN_MESSAGE;
  }
  for (const std::uint32_t start : branch.message_starts)
    kinds[start] = REPRISE_PLACE_MESSAGE_START;
  kinds[branch.fork] = REPRISE_PLACE_BRANCH;
  kinds[branch.question] = REPRISE_PLACE_LAST_USER_MESSAGE;
  kinds[preamble] = REPRISE_PLACE_SYSTEM_END;
  kinds.erase(0);
  kinds.erase(kinds.lower_bound(end), kinds.end());

  std::vector<reprise_place> places;
  places.reserve(kinds.size());
  std::vector<const reprise_place*> list;
  auto later = static_cast<std::uint32_t>(branch.message_starts.size());
  auto start = branch.message_starts.begin();
  for (const auto& [at, kind] : kinds) {
    for (; later > 0 && *start <= at; ++start) --later;
    places.push_back({sizeof(reprise_place), kind, at * kPageTokens, later});
    list.push_back(&places.back());
  }
  std::vector<std::uint8_t> is_wanted(places.size());
  policy_.choose(list, is_wanted);
  std::set<std::uint32_t> chosen;
  for (std::size_t index = 0; index < places.size(); ++index) {
    const std::uint32_t at = places[index].position / kPageTokens;
    if (is_wanted[index] != 0 && (is_hybrid_ || at == preamble)) chosen.insert(at);
  }
  return chosen;
}

}  // namespace reprise::simulate
