#include "core/chat/roster/shares.hpp"

#include <algorithm>
#include <numeric>

namespace reprise {
namespace {

constexpr std::uint32_t kEnoughContext = 65536;
/// A range of contexts is given up in so many parts.
constexpr std::size_t kContextParts = 64;

std::vector<std::size_t> company_of(std::size_t model, std::span<const std::size_t> smallest_first,
                                    std::span<const std::vector<Room>> needs, const Room& room) {
  std::vector<std::size_t> group = {model};
  Room sum = needs[model].front();
  for (const std::size_t other : smallest_first) {
    if (other == model || !room.holds(sum + needs[other].front())) continue;
    sum += needs[other].front();
    group.push_back(other);
  }
  return group;
}

}  // namespace

std::uint32_t shortest_in_company(std::uint32_t alone) {
  return std::min(alone / 2, kEnoughContext);
}

std::vector<std::size_t> choose_contexts(std::span<const std::vector<Room>> needs,
                                         const Room& room) {
  std::vector<std::size_t> smallest_first(needs.size());
  std::iota(smallest_first.begin(), smallest_first.end(), 0);
  std::ranges::stable_sort(smallest_first, {},
                           [&](std::size_t model) { return needs[model].front().sum(); });
  const auto index = [&](std::size_t model, std::size_t parts) {
    return (needs[model].size() - 1) * parts / kContextParts;
  };

  std::vector<std::size_t> chosen(needs.size(), SIZE_MAX);
  for (std::size_t model = 0; model < needs.size(); ++model) {
    const std::vector<std::size_t> group = company_of(model, smallest_first, needs, room);
    std::size_t parts = kContextParts;
    for (; parts > 0; --parts) {
      Room sum;
      for (const std::size_t it : group) sum += needs[it][index(it, parts)];
      if (room.holds(sum)) break;
    }
    for (const std::size_t it : group) chosen[it] = std::min(chosen[it], index(it, parts));
  }
  return chosen;
}

Room share_of(const Room& free, const ModelSize& own, std::span<const ModelSize> others) {
  const Room more = own.wish - own.need;
  Room needed = own.need;
  Room wanted = more;
  for (const ModelSize& other : others) {
    if (!free.holds(needed + other.need)) continue;
    needed += other.need;
    wanted += other.wish - other.need;
  }
  const Room spare = free - needed;
  Room share = own.need;
  for (auto& [account, bytes] : share.bytes) {
    if (more.at(account) == 0) continue;
    const double part =
        static_cast<double>(more.at(account)) / static_cast<double>(wanted.at(account));
    const auto due = static_cast<std::uint64_t>(part * static_cast<double>(spare.at(account)));
    bytes += std::min({due, spare.at(account), more.at(account)});
  }
  return share;
}

}  // namespace reprise
