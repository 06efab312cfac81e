#include "core/engine/store/open.hpp"

#include <fmt/format.h>
#include <reprise/policy.h>
#include <reprise/tier.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <new>
#include <reprise/error.hpp>

#include "core/engine/store/blob.hpp"
#include "core/engine/store/tiered_store.hpp"
#include "core/lib/base/key_map.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

static_assert(sizeof(Key) == REPRISE_KEY_BYTES);

template <class Function, class... Arguments>
void call(Function function, Arguments... arguments) {
  try {
    sdk::checked(function, arguments...);
  } catch (const sdk::Failure& failure) {
    if (failure.status() == REPRISE_FULL) throw TierFull(failure.what());
    throw Error(failure.what());
  }
}

template <class... Arguments>
void open(const char* kind, const std::string& name, Arguments... arguments) {
  try {
    call(arguments...);
  } catch (const Error& error) {
    throw Error(fmt::format("cannot open the {} {}: {}", name, kind, error.what()));
  }
}

template <std::size_t Size>
std::string text_of(const char (&buffer)[Size]) {
  return {buffer, std::find(buffer, buffer + Size, '\0')};
}

const std::uint8_t* bytes_of(std::span<const Key> keys) {
  return reinterpret_cast<const std::uint8_t*>(keys.data());
}

class PluginTier final : public Tier {
 public:
  PluginTier(PluginRegistry& plugins, const std::string& name, const reprise_tier_needs& needs)
      : plugin_(plugins.get<reprise_tier>(name, REPRISE_TIER_INTERFACE)) {
    open("tier", name, plugin_.table->open, plugin_.table, plugin_.host, &needs, &blobs_);
  }
  PluginTier(const PluginTier&) = delete;
  ~PluginTier() override { plugin_.table->close(blobs_); }

  Traits traits() const override {
    auto it = sdk::sized<reprise_tier_traits>();
    plugin_.table->traits(blobs_, &it);
    return {plugin_.name,      text_of(it.place), it.capacity,      it.durable != 0,
            it.in_memory != 0, it.shared != 0,    text_of(it.fault)};
  }

  void put(const Key& key, std::span<const std::byte> head, std::span<const std::byte> body,
           double now) override {
    call(plugin_.table->put, blobs_, key.data(), head.data(), head.size(), body.data(), body.size(),
         now);
  }

  std::optional<Prefix> get(const Key& key, std::uint64_t limit) override {
    std::optional<Prefix> prefix;
    const reprise_blob_sink sink{sizeof sink, &prefix, limit, reserve};
    call(plugin_.table->get, blobs_, key.data(), &sink);
    return prefix;
  }

  std::vector<std::optional<Prefix>> get_each(std::span<const Key> keys,
                                              std::uint64_t limit) override {
    const reprise_tier table = sdk::read_sized(plugin_.table);
    if (table.get_each == nullptr) return Tier::get_each(keys, limit);
    std::vector<std::optional<Prefix>> prefixes(keys.size());
    std::vector<reprise_blob_sink> sinks(keys.size());
    std::vector<const reprise_blob_sink*> list(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i) {
      sinks[i] = {sizeof(reprise_blob_sink), &prefixes[i], limit, reserve};
      list[i] = &sinks[i];
    }
    call(table.get_each, blobs_, bytes_of(keys), keys.size(), list.data());
    return prefixes;
  }

  std::vector<bool> contains(std::span<const Key> keys) override {
    std::vector<std::uint8_t> found(keys.size());
    call(plugin_.table->contains, blobs_, bytes_of(keys), keys.size(), found.data());
    return {found.begin(), found.end()};
  }

  void touch(std::span<const Key> keys, double now) override {
    call(plugin_.table->touch, blobs_, bytes_of(keys), keys.size(), now);
  }

  void remove(const Key& key) override { call(plugin_.table->remove, blobs_, key.data()); }

  std::vector<Listed> list() override {
    Listing listing;
    const reprise_blob_visitor visitor{sizeof visitor, &listing, visit};
    call(plugin_.table->list, blobs_, &visitor);
    if (!listing.is_whole) throw std::bad_alloc();
    // A tier may visit a blob twice.
    KeySet seen;
    std::erase_if(listing.blobs, [&](const Listed& blob) { return !seen.insert(blob.key).second; });
    return std::move(listing.blobs);
  }

 private:
  struct Listing {
    std::vector<Listed> blobs;
    bool is_whole = true;
  };

  static void* reserve(const reprise_blob_sink* sink, std::uint64_t whole) noexcept {
    try {
      const std::size_t size = std::min(sink->limit, whole);
      const std::shared_ptr<std::byte[]> room(new std::byte[size]);
      *static_cast<std::optional<Prefix>*>(sink->context) = Prefix{{room, size}, whole};
      return room.get();
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }

  static void visit(const reprise_blob_visitor* visitor, const std::uint8_t* key,
                    std::uint64_t bytes, double last_used) noexcept {
    auto& listing = *static_cast<Listing*>(visitor->context);
    try {
      listing.blobs.push_back({{}, bytes, std::isfinite(last_used) ? last_used : 0});
      std::copy_n(key, sizeof(Key), listing.blobs.back().key.begin());
    } catch (const std::bad_alloc&) {
      listing.is_whole = false;
    }
  }

  PluginHandle<reprise_tier> plugin_;
  reprise_blobs* blobs_ = nullptr;
};

class PluginEvictor final : public sdk::Evictor {
 public:
  PluginEvictor(const reprise_policy& table, reprise_evictor* state)
      : table_(table), state_(state, table.close_evictor) {}

  void inserted(const reprise_cache_item& item) override { call(table_.inserted, get(), &item); }
  void hit(const reprise_cache_item& item) override { call(table_.hit, get(), &item); }
  void evicted(const reprise_cache_item& item) override { call(table_.evicted, get(), &item); }
  void removed(const reprise_cache_item& item) override { call(table_.removed, get(), &item); }
  void ended(const reprise_turn_end& end) override { call(table_.ended, get(), &end); }
  std::uint64_t victim(const reprise_shortage& shortage) override {
    std::uint64_t key = 0;
    call(table_.victim, get(), &shortage, &key);
    return key;
  }

 private:
  reprise_evictor* get() const { return state_.get(); }

  const reprise_policy& table_;
  const std::unique_ptr<reprise_evictor, void (*)(reprise_evictor*)> state_;
};

class PluginPolicy final : public sdk::Rules {
 public:
  PluginPolicy(PluginRegistry& plugins, const std::string& name)
      : plugin_(plugins.get<reprise_policy>(name, REPRISE_POLICY_INTERFACE)) {
    open("policy", name, table_.open, plugin_.table, plugin_.host, &rules_);
  }
  PluginPolicy(const PluginPolicy&) = delete;
  ~PluginPolicy() override { table_.close(rules_); }

  double rank(const reprise_cache_item& item) const noexcept override {
    const double rank = table_.rank(rules_, &item);
    // A rank that is no number would break every container that is ordered by it.
    return std::isnan(rank) ? -HUGE_VAL : rank;
  }
  void choose(std::span<const reprise_place* const> places,
              std::span<std::uint8_t> wanted) const noexcept override {
    table_.choose(rules_, places.data(), places.size(), wanted.data());
  }
  bool admits(const reprise_policy_tier& tier,
              const reprise_cache_item& item) const noexcept override {
    return table_.admits(rules_, &tier, &item) != 0;
  }
  std::unique_ptr<sdk::Evictor> evictor(const reprise_policy_tier& tier) const override {
    reprise_evictor* state = nullptr;
    if (table_.open_evictor == nullptr) return nullptr;
    open("policy", plugin_.name, table_.open_evictor, rules_, &tier, &state);
    return state != nullptr ? std::make_unique<PluginEvictor>(table_, state) : nullptr;
  }

 private:
  PluginHandle<reprise_policy> plugin_;
  const reprise_policy table_ = sdk::read_sized(plugin_.table);
  reprise_rules* rules_ = nullptr;
};

}  // namespace

std::unique_ptr<sdk::Rules> open_policy(PluginRegistry& plugins, const std::string& name) {
  return std::make_unique<PluginPolicy>(plugins, name);
}

std::unique_ptr<Store> open_store(PluginRegistry& plugins, const std::vector<std::string>& tiers,
                                  const sdk::Rules& policy, const StoreOptions& options) {
  // Past `ulimit -f` a write should fail, not end the process.
  std::signal(SIGXFSZ, SIG_IGN);
  reprise_tier_needs needs{sizeof needs, options.context_bytes,
                           options.largest_blob + store::kBlobHeaderBytes, options.memory_bytes};
  std::vector<std::shared_ptr<Tier>> opened;
  for (const std::string& name : tiers) {
    if (std::ranges::count(tiers, name) > 1) {
      throw Error(fmt::format("use.tiers names {} twice; name it once", quote(name)));
    }
    opened.push_back(std::make_shared<PluginTier>(plugins, name, needs));
    const Tier::Traits traits = opened.back()->traits();
    if (traits.in_memory) needs.memory_bytes -= std::min(needs.memory_bytes, traits.capacity);
  }
  return make_store(std::move(opened), policy, options);
}

std::unique_ptr<Tier> open_tier(PluginRegistry& plugins, const std::string& name) {
  return std::make_unique<PluginTier>(plugins, name, sdk::sized<reprise_tier_needs>());
}

std::unique_ptr<Tier> inspect_tier(PluginRegistry& plugins, const std::string& name) {
  return std::make_unique<PluginTier>(
      plugins, name, reprise_tier_needs{.size = sizeof(reprise_tier_needs), .inspecting = 1});
}

}  // namespace reprise
