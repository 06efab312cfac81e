// One cache tier, as the store sees it. sdk/include/reprise/tier.h has the whole contract.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/engine/store/store.hpp"
#include "core/lib/base/error.hpp"

namespace reprise {

/// What a tier throws when it has no room, though it is within its capacity.
class TierFull : public Error {
 public:
  using Error::Error;
};

/// Calls block, may overlap, and throw when the tier fails. Times are seconds since 1970.
class Tier {
 public:
  struct Traits {
    std::string name;
    std::string place;
    std::uint64_t capacity = 0;
    bool durable = false;
    bool in_memory = false;
    bool shared = false;  ///< Others may add and remove blobs.
    std::string fault;    ///< Why it could not be written when it was opened.
  };
  struct Listed {
    Key key{};
    std::uint64_t bytes = 0;
    double last_used = 0;
  };
  struct Prefix {
    Payload bytes;
    std::uint64_t whole = 0;  ///< The size of the blob that it is the start of.
  };

  virtual ~Tier() = default;

  /// Never throws.
  virtual Traits traits() const = 0;
  /// Stores `head` and then `body` as one blob, in place of any other, wholly or not at all.
  virtual void put(const Key& key, std::span<const std::byte> head, std::span<const std::byte> body,
                   double now) = 0;
  /// At most the first `limit` bytes. Empty if there is no such blob.
  virtual std::optional<Prefix> get(const Key& key, std::uint64_t limit) = 0;
  /// As `get` for each key. A distant tier answers them in one round trip.
  virtual std::vector<std::optional<Prefix>> get_each(std::span<const Key> keys,
                                                      std::uint64_t limit) {
    std::vector<std::optional<Prefix>> all;
    for (const Key& key : keys) all.push_back(get(key, limit));
    return all;
  }
  virtual std::vector<bool> contains(std::span<const Key> keys) = 0;
  virtual void touch(std::span<const Key> keys, double now) = 0;
  virtual void remove(const Key& key) = 0;
  virtual std::vector<Listed> list() = 0;
};

}  // namespace reprise
