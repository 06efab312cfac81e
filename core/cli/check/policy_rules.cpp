#include <fmt/format.h>
#include <reprise/policy.h>

#include <cmath>
#include <reprise/error.hpp>

#include "core/cli/check/policy_traffic.hpp"
#include "core/cli/check/rules.hpp"
#include "core/engine/cache/page_chain.hpp"
#include "core/engine/store/open.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::check {
namespace {

/// No release has it yet, and a later one may.
constexpr std::int32_t kLaterKind = 99;
constexpr std::uint64_t kLaterFlag = 1 << 20;
constexpr unsigned kTurns = 400;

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
      items.push_back({sizeof(reprise_cache_item), kind, count, 4096, 3, 1 << 20, 2e9, items.size(),
                       0, 1, 1, "default", REPRISE_ITEM_OPTIONAL | kLaterFlag});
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

/// The policy as the store has it, and the model whose items it is to see.
struct HostedPolicy {
  explicit HostedPolicy(const Subject& subject) {
    subject.handle<reprise_policy>(REPRISE_POLICY_INTERFACE);
    policy = open_policy(subject.runtime.plugins, subject.plugin.name());
    if (const std::unique_ptr<Service> service = subject.serve_if_named()) {
      const Capacity model = service->status(kDefaultOwner).capacity;
      shape = {model.token_bytes, model.state_bytes, model.window, model.window_token_bytes};
    }
  }

  PolicyTraffic traffic(unsigned seed) const { return {*policy, shape, seed % 2 == 0, seed}; }

  std::unique_ptr<sdk::Rules> policy;
  CacheShape shape;
};

std::string keeps_something(const HostedPolicy& it) {
  double best = 0;
  for (const unsigned seed : {0, 1}) {
    PolicyTraffic traffic = it.traffic(seed);
    traffic.serve(kTurns);
    best = std::max(best, traffic.hit_rate());
  }
  const std::string sizes = fmt::format("pages of {}, recurrent states of {} and a window of {}",
                                        format_size(it.shape.token_bytes * cache::kPageTokens),
                                        format_size(it.shape.state_bytes), it.shape.window);
  require(best > 0, "no tier kept a page for the next turn, with " + sizes);
  return fmt::format("{:.0f}% hits, with {}", 100 * best, sizes);
}

void bears_losses(const HostedPolicy& it) {
  PolicyTraffic traffic = it.traffic(0);
  for (int round = 0; round < 8; ++round) {
    traffic.serve(kTurns / 8);
    traffic.lose_some();
  }
  // Down to less than an item.
  for (int round = 0; round < 12; ++round) {
    traffic.shrink();
    traffic.serve(kTurns / 40);
  }
}

void bears_a_restart(const HostedPolicy& it) {
  const sdk::Rules lru;
  PolicyTraffic before(lru, it.shape, true, 0);
  before.serve(kTurns);
  PolicyTraffic after = it.traffic(2);
  after.find(before);
  after.shrink();
  after.serve(kTurns);
}

void keeps_tiers_apart(const HostedPolicy& it) {
  PolicyTraffic disk = it.traffic(0);
  PolicyTraffic ram = it.traffic(1);
  for (unsigned turn = 0; turn < kTurns; ++turn) {
    disk.serve(1);
    ram.serve(1);
  }
  on_threads([&](unsigned thread) { it.traffic(thread).serve(kTurns); });
}

void bears_later_releases(const HostedPolicy& it) {
  const auto evictor = it.policy->evictor({sizeof(reprise_policy_tier), "tier", 1 << 30, 0, 1, 0});
  if (!evictor) throw Skipped("it has no evictor");
  for (const reprise_cache_item& item : sample_items()) {
    if (item.kind != kLaterKind || item.key == 0) continue;
    evictor->inserted(item);
    evictor->hit(item);
    evictor->ended({sizeof(reprise_turn_end), 1, 1, "default", 0, 2e9, 1, kLaterKind});
    evictor->removed(item);
  }
}

}  // namespace

Rules policy_rules(const Subject& subject) {
  return {
      {"a rank is a number that depends on the item alone", [&] { ranks(OpenPolicy(subject)); }},
      {"`choose` marks only the places that it is given", [&] { chooses(OpenPolicy(subject)); }},
      {"a full tier goes on serving conversations that grow and branch",
       [&] { subject.remark = keeps_something(HostedPolicy(subject)); }},
      {"it goes on when items are lost, and the tier shrinks",
       [&] { bears_losses(HostedPolicy(subject)); }},
      {"it goes on from what is found after a restart",
       [&] { bears_a_restart(HostedPolicy(subject)); }},
      {"each tier's evictor has a state of its own",
       [&] { keeps_tiers_apart(HostedPolicy(subject)); }},
      {"its evictor takes kinds, flags and endings of later releases",
       [&] { bears_later_releases(HostedPolicy(subject)); }},
  };
}

}  // namespace reprise::check
