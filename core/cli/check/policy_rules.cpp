#include <reprise/policy.h>

#include <cmath>
#include <reprise/error.hpp>

#include "core/cli/check/rules.hpp"

namespace reprise::check {
namespace {

/// No release has it yet, and a later one may.
constexpr std::int32_t kLaterKind = 99;

struct OpenPolicy {
  explicit OpenPolicy(const Subject& subject)
      : plugin(subject.handle<reprise_policy>(REPRISE_POLICY_INTERFACE)) {
    sdk::checked(plugin.table->open, plugin.table, plugin.host, &rules);
  }
  OpenPolicy(const OpenPolicy&) = delete;
  ~OpenPolicy() { plugin.table->close(rules); }

  PluginHandle<reprise_policy> plugin;
  reprise_rules* rules = nullptr;
};

std::vector<reprise_cache_item> sample_items() {
  std::vector<reprise_cache_item> items;
  for (const std::int32_t kind : {0, 1, 2, kLaterKind}) {
    for (const std::uint32_t count : {0U, 1U, 128U, UINT32_MAX}) {
      items.push_back({sizeof(reprise_cache_item), kind, count, count, count, count, 0});
      items.push_back({sizeof(reprise_cache_item), kind, count, 4096, 3, 1 << 20, 2e9});
    }
  }
  return items;
}

void ranks(const OpenPolicy& it) {
  const reprise_policy_tier tier{sizeof tier, "tier", 1 << 30, 1 << 20, 1, 0};
  for (const reprise_cache_item& item : sample_items()) {
    const double rank = it.plugin.table->rank(it.rules, &item);
    require(!std::isnan(rank), "an item of " + std::to_string(item.tokens) + " tokens and " +
                                   std::to_string(item.bytes) + " bytes has no number");
    on_threads([&](unsigned) {
      it.plugin.table->admits(it.rules, &tier, &item);
      require(it.plugin.table->rank(it.rules, &item) == rank, "one item got two ranks");
    });
  }
}

void chooses(const OpenPolicy& it) {
  constexpr std::uint32_t kPlaces = 60;
  std::vector<reprise_place> places(kPlaces);
  std::vector<const reprise_place*> list(kPlaces);
  for (std::uint32_t i = 0; i < kPlaces; ++i) {
    const std::int32_t kind = i % 6 == 5 ? kLaterKind : static_cast<std::int32_t>(i % 6);
    list[i] = &(places[i] = {sizeof(reprise_place), kind, 512 * (i + 1), kPlaces - 1 - i});
  }
  for (const std::size_t count : {0U, 1U, kPlaces}) {
    std::vector<std::uint8_t> wanted(count);
    wanted.push_back(0xA5);
    it.plugin.table->choose(it.rules, list.data(), count, wanted.data());
    require(wanted.back() == 0xA5, "it wrote past the last place");
    require(std::all_of(wanted.begin(), wanted.end() - 1, [](int each) { return each <= 1; }),
            "it wrote something other than 0 or 1");
  }
}

}  // namespace

Rules policy_rules(const Subject& subject) {
  return {
      {"a rank is a number that depends on the item alone", [&] { ranks(OpenPolicy(subject)); }},
      {"`choose` marks only the places that it is given", [&] { chooses(OpenPolicy(subject)); }},
  };
}

}  // namespace reprise::check
