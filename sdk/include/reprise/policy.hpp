// The base classes of a cache policy. policy.h has the contract.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "plugin.hpp"
#include "policy.h"

namespace reprise::sdk {

/// A policy with its options read. Its functions are called from several threads at once.
class Rules {
 public:
  virtual ~Rules() = default;

  virtual double rank(const reprise_cache_item& item) const noexcept = 0;
  virtual void choose(std::span<const reprise_place* const> places,
                      std::span<std::uint8_t> wanted) const noexcept = 0;
  virtual bool admits(const reprise_policy_tier& /*tier*/,
                      const reprise_cache_item& /*item*/) const noexcept {
    return true;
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

  reprise_policy table_{sizeof table_, this,        call_open,  call_close,
                        call_rank,     call_choose, call_admits};
};

}  // namespace reprise::sdk
