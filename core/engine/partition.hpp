// Whose a request is, as far as anything that is kept of it is concerned.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "core/lib/base/key.hpp"

namespace reprise {

/// The owner on a server with no key, and that of `server.api_key`.
inline constexpr std::string_view kDefaultOwner = "default";
/// An owner's name goes into the header of each blob.
inline constexpr std::size_t kLongestOwner = 64;

/// One owner's share of the cache, or the part of it that a request's `cache_salt` names. Requests
/// in different partitions share nothing that was made from their text, in memory or in a tier.
class Partition {
 public:
  /// The default owner's, without a salt.
  Partition() = default;
  /// An empty salt is none.
  explicit Partition(std::string_view owner, std::string_view salt = {}) : owner_(owner) {
    if (owner == kDefaultOwner && salt.empty()) return;
    id_ = KeyBuilder("reprise.partition/1").text(owner).text(salt).finish();
  }

  const std::string& owner() const { return owner_; }

  /// What `key` is called in this partition. The default partition leaves keys as they are, so it
  /// holds all that was stored without an owner.
  Key scoped(const Key& key) const {
    return id_ == Key{} ? key : KeyBuilder("reprise.scoped/1").key(id_).key(key).finish();
  }

  bool operator==(const Partition& other) const { return id_ == other.id_; }

 private:
  std::string owner_{kDefaultOwner};
  Key id_{};
};

}  // namespace reprise
