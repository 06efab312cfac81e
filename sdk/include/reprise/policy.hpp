// The base classes of a cache policy. policy.h has the contract.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>

#include "plugin.hpp"
#include "policy.h"

namespace reprise::sdk {

/// A policy's state for one tier. It is called by one thread at a time, and may throw.
class Evictor {
 public:
  virtual ~Evictor() = default;

  virtual void inserted(const reprise_cache_item& item) = 0;
  virtual void hit(const reprise_cache_item& /*item*/) {}
  virtual void evicted(const reprise_cache_item& item) { removed(item); }
  virtual void removed(const reprise_cache_item& item) = 0;
  virtual void ended(const reprise_turn_end& /*end*/) {}
  /// Returns the key of an item that it holds, that of the incoming one to decline it, or 0.
  virtual std::uint64_t victim(const reprise_shortage& shortage) = 0;
};

/// A policy with its options read. Its functions are called from several threads at once. Unless
/// they are overridden, they are those of `lru`.
class Rules {
 public:
  virtual ~Rules() = default;

  virtual double rank(const reprise_cache_item& item) const noexcept {
    // What a conversation's next turn can do without counts as unused for so much longer. With no
    // limit, a tier that is full of old conversations would have no room for such items at all.
    constexpr double kHandicapSeconds = 600;
    const bool is_spare = (item.flags & (REPRISE_ITEM_WINDOW | REPRISE_ITEM_OPTIONAL)) != 0;
    return item.last_used - (is_spare ? kHandicapSeconds : 0);
  }
  virtual void choose(std::span<const reprise_place* const> places,
                      std::span<std::uint8_t> wanted) const noexcept {
    // The last eight messages, and one more because the reply may count among them.
    constexpr std::uint32_t kRecentMessages = 9;
    // Before those, an edit goes back to a multiple of this. The grid is absolute, so that a
    // growing conversation never wants a place that was passed over: by then its state is gone.
    constexpr std::uint32_t kGridTokens = 2048;
    for (std::size_t i = 0; i < places.size(); ++i) {
      const reprise_place& place = *places[i];
      wanted[i] =
          place.position % kGridTokens == 0 || place.kind == REPRISE_PLACE_SYSTEM_END ||
          place.kind == REPRISE_PLACE_BRANCH || place.kind == REPRISE_PLACE_LAST_USER_MESSAGE ||
          (place.kind == REPRISE_PLACE_MESSAGE_START && place.later_messages < kRecentMessages);
    }
  }
  virtual bool admits(const reprise_policy_tier& /*tier*/,
                      const reprise_cache_item& /*item*/) const noexcept {
    return true;
  }
  /// With null, ranks alone decide in this tier.
  virtual std::unique_ptr<Evictor> evictor(const reprise_policy_tier& /*tier*/) const {
    return nullptr;
  }
};

class CachePolicy : public Plugin {
 public:
  virtual std::unique_ptr<Rules> open(Host host) const = 0;

  const void* find_interface(std::string_view id) const override {
    return id == REPRISE_POLICY_INTERFACE ? &table_ : nullptr;
  }

 private:
  static const Rules& self(const reprise_rules* rules) {
    return *reinterpret_cast<const Rules*>(rules);
  }
  static reprise_status call_open(const reprise_policy* policy, const reprise_host* host,
                                  reprise_rules** rules, reprise_error* error) {
    return guarded(error, [&] {
      auto opened = static_cast<const CachePolicy*>(policy->context)->open(Host(host));
      *rules = reinterpret_cast<reprise_rules*>(opened.release());
    });
  }
  static void call_close(reprise_rules* rules) { delete &self(rules); }
  static double call_rank(const reprise_rules* rules, const reprise_cache_item* item) {
    return self(rules).rank(read_sized(item));
  }
  static void call_choose(const reprise_rules* rules, const reprise_place* const* places,
                          std::size_t count, std::uint8_t* wanted) {
    // Without memory for the copies, no place is wanted.
    auto ignored = sized<reprise_error>();
    guarded(&ignored, [&] {
      const SizedList<reprise_place> whole(places, count);
      self(rules).choose({whole.items().data(), count}, {wanted, count});
    });
  }
  static std::int32_t call_admits(const reprise_rules* rules, const reprise_policy_tier* tier,
                                  const reprise_cache_item* item) {
    return self(rules).admits(read_sized(tier), read_sized(item)) ? 1 : 0;
  }

  static Evictor& self(reprise_evictor* evictor) { return *reinterpret_cast<Evictor*>(evictor); }
  static reprise_status call_open_evictor(const reprise_rules* rules,
                                          const reprise_policy_tier* tier,
                                          reprise_evictor** evictor, reprise_error* error) {
    return guarded(error, [&] {
      auto opened = self(rules).evictor(read_sized(tier));
      *evictor = reinterpret_cast<reprise_evictor*>(opened.release());
    });
  }
  static void call_close_evictor(reprise_evictor* evictor) { delete &self(evictor); }
  template <auto Function, class Event>
  static reprise_status tell(reprise_evictor* evictor, const Event* event, reprise_error* error) {
    return guarded(error, [&] { (self(evictor).*Function)(read_sized(event)); });
  }
  static reprise_status call_victim(reprise_evictor* evictor, const reprise_shortage* shortage,
                                    std::uint64_t* key, reprise_error* error) {
    return guarded(error, [&] {
      reprise_shortage whole = read_sized(shortage);
      reprise_cache_item incoming{};
      if (whole.incoming != nullptr) whole.incoming = &(incoming = read_sized(whole.incoming));
      *key = self(evictor).victim(whole);
    });
  }

  reprise_policy table_{sizeof table_,
                        this,
                        call_open,
                        call_close,
                        call_rank,
                        call_choose,
                        call_admits,
                        call_open_evictor,
                        call_close_evictor,
                        tell<&Evictor::inserted>,
                        tell<&Evictor::hit>,
                        tell<&Evictor::evicted>,
                        tell<&Evictor::removed>,
                        tell<&Evictor::ended>,
                        call_victim};
};

/// The whole plugin of a policy that is one evictor, made from a reprise_policy_tier or from
/// nothing. A class that derives from it adds only its manifest.
template <class State>
class EvictorPolicy : public CachePolicy {
  struct WithEvictor : Rules {
    std::unique_ptr<Evictor> evictor(const reprise_policy_tier& tier) const override {
      if constexpr (std::is_constructible_v<State, const reprise_policy_tier&>) {
        return std::make_unique<State>(tier);
      } else {
        return std::make_unique<State>();
      }
    }
  };

 public:
  std::unique_ptr<Rules> open(Host /*host*/) const override {
    return std::make_unique<WithEvictor>();
  }
};

}  // namespace reprise::sdk
