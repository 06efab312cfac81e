#include "core/cli/simulate/simulation.hpp"

#include <fmt/format.h>

#include <atomic>
#include <random>

#include "core/engine/cache/page_chain.hpp"
#include "core/engine/store/blob.hpp"
#include "core/engine/store/open.hpp"
#include "core/engine/store/tiered_store.hpp"
#include "core/lib/base/key_map.hpp"
#include "core/lib/base/log.hpp"

namespace reprise::simulate {
namespace {

using cache::kPageTokens;
using store::kBlobHeaderBytes;

/// A real tier that shows only this run's blobs. The store's one writing thread calls it, and the
/// simulation's thread while that one is idle.
class TierModel final : public Tier {
 public:
  TierModel(std::unique_ptr<Tier> real, std::uint64_t page_bytes,
            std::optional<std::uint64_t> capacity)
      : real_(std::move(real)), traits_(real_->traits()) {
    traits_.capacity = capacity.value_or(traits_.capacity) / page_bytes * kBlobHeaderBytes;
    traits_.shared = false;
  }
  TierModel(const TierModel&) = delete;
  ~TierModel() override {
    try {
      for (const Key& key : held_) real_->remove(key);
    } catch (const std::exception& failure) {
      log::warning(std::string(failure.what()) + "; `reprise cache prune` removes what is left");
    }
  }

  bool holds(const Key& key) const { return held_.contains(key); }

  Traits traits() const override { return traits_; }
  void put(const Key& key, std::span<const std::byte> head, std::span<const std::byte> body,
           double now) override {
    real_->put(key, head, body, now);
    held_.insert(key);
  }
  std::optional<Prefix> get(const Key& key, std::uint64_t limit) override {
    return real_->get(key, limit);
  }
  std::vector<bool> contains(std::span<const Key> keys) override { return real_->contains(keys); }
  void touch(std::span<const Key> keys, double now) override { real_->touch(keys, now); }
  void remove(const Key& key) override {
    real_->remove(key);
    held_.erase(key);
  }
  std::vector<Listed> list() override {
    std::vector<Listed> own;
    for (const Listed& blob : held_.empty() ? own : real_->list()) {
      if (holds(blob.key)) own.push_back(blob);
    }
    return own;
  }

 private:
  std::unique_ptr<Tier> real_;
  Traits traits_;
  KeySet held_;
};

/// Shows the policy real sizes.
class PolicyAtScale final : public sdk::Rules {
 public:
  PolicyAtScale(std::unique_ptr<sdk::Rules> real, std::uint64_t page_bytes)
      : real_(std::move(real)), page_bytes_(page_bytes) {}

  std::uint64_t scaled(std::uint64_t bytes) const { return bytes / kBlobHeaderBytes * page_bytes_; }

  double rank(const reprise_cache_item& item) const noexcept override {
    return real_->rank(scaled(item));
  }
  std::unique_ptr<sdk::Evictor> evictor(const reprise_policy_tier& tier) const override {
    return real_->evictor(tier);
  }
  bool admits(const reprise_policy_tier& tier,
              const reprise_cache_item& item) const noexcept override {
    reprise_policy_tier shown = tier;
    shown.capacity = scaled(tier.capacity);
    shown.held_bytes = scaled(tier.held_bytes);
    return real_->admits(shown, scaled(item));
  }

 private:
  reprise_cache_item scaled(reprise_cache_item item) const {
    item.bytes = scaled(item.bytes);
    return item;
  }

  std::unique_ptr<sdk::Rules> real_;
  std::uint64_t page_bytes_;
};

/// So that two simulations on one tier never meet. The first bytes stay, because the order of keys
/// breaks ties in rank, and a run must repeat.
std::vector<Key> salted(std::vector<Key> keys, std::uint64_t salt) {
  for (Key& key : keys) {
    for (std::size_t i = 0; i < sizeof salt; ++i)
      key[key.size() - 1 - i] ^= static_cast<std::uint8_t>(salt >> (8 * i));
  }
  return keys;
}

/// As the server does: reuses the pages up to the first that is missing, and writes the others.
std::size_t serve(Store& store, std::span<const Key> pages) {
  const std::vector<bool> stored = store.contains(pages);
  const std::size_t hits = std::ranges::find(stored, false) - stored.begin();
  store.touch(pages.first(hits));
  for (std::size_t i = hits; i < pages.size(); ++i) {
    store.put({.key = pages[i],
               .parent = i > 0 ? std::optional(pages[i - 1]) : std::nullopt,
               .model = "simulation",
               .end = static_cast<std::uint32_t>((i + 1) * kPageTokens),
               .tokens = kPageTokens},
              {});
  }
  return hits;
}

}  // namespace

Result unlimited(std::span<const TracedRequest> requests, std::uint64_t token_bytes) {
  Result result{"unlimited"};
  KeySet seen;
  for (const TracedRequest& request : requests) {
    result.prompt_tokens += request.tokens;
    for (const Key& page : request.pages)
      result.reused += seen.insert(page).second ? 0 : kPageTokens;
  }
  result.capacity = seen.size() * kPageTokens * token_bytes;
  result.traffic = {{"", result.reused * token_bytes, result.capacity}};
  return result;
}

Result run(std::span<const TracedRequest> requests, PluginRegistry& plugins, const Setup& setup) {
  const std::uint64_t page_bytes = kPageTokens * setup.token_bytes;
  const PolicyAtScale policy(open_policy(plugins, setup.policy), page_bytes);
  Result result{setup.policy, setup.capacity};
  std::vector<std::shared_ptr<TierModel>> tiers;
  for (const std::string& name : setup.tiers) {
    const auto capacity = name == setup.tiers.back() ? std::optional(setup.capacity) : std::nullopt;
    tiers.push_back(std::make_shared<TierModel>(open_tier(plugins, name), page_bytes, capacity));
    result.traffic.push_back({name});
  }
  const double start = seconds_since_1970();
  std::atomic<double> now = start;
  const auto store =
      make_store({tiers.begin(), tiers.end()}, policy, {.clock = [&] { return now.load(); }});
  store->flush();
  const std::uint64_t salt = std::uint64_t{std::random_device()()} << 32 | std::random_device()();
  bool has_lost = false;
  for (const TracedRequest& request : requests) {
    now = start + request.time;
    const std::vector<Key> pages = salted(request.pages, salt);
    std::vector<std::size_t> sources;
    for (const Key& page : pages) {
      const auto holds = [&](const auto& tier) { return tier->holds(page); };
      sources.push_back(std::ranges::find_if(tiers, holds) - tiers.begin());
    }
    const std::size_t hits = serve(*store, pages);
    store->flush();
    has_lost = has_lost || (hits < pages.size() && sources[hits] < tiers.size());
    for (std::size_t i = 0; i < hits; ++i) result.traffic.at(sources[i]).bytes_read += page_bytes;
    result.prompt_tokens += request.tokens;
    result.reused += hits * kPageTokens;
  }
  if (has_lost)
    log::warning("a tier lost blobs by itself or to a running server, which lowers the hit rate");
  for (std::size_t i = 0; const TierStatus& tier : store->status()) {
    if (tier.failures > 0)
      throw Error(fmt::format("the {} tier failed: {}", tier.name, tier.last_failure));
    result.traffic[i++].bytes_written = policy.scaled(tier.bytes_written);
  }
  return result;
}

}  // namespace reprise::simulate
