// All the cache tiers as one store of verified blobs. It owns the I/O threads, keeps each tier
// within its size, and knows nothing of tokens. Any thread may call it, and no function throws.
#pragma once

#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/engine/partition.hpp"
#include "core/lib/base/key.hpp"

namespace reprise {

/// Bytes that are shared and never change. Unlike a vector's, they are not cleared when allocated.
struct Payload {
  std::shared_ptr<const std::byte[]> data;
  std::size_t size = 0;
  /// Unless it is not valid, the bytes may still be on their way from a device. It gives `fault`.
  std::shared_future<std::string> arrival;

  /// Takes over a string or a vector of bytes, without copying it.
  template <class Buffer>
  static Payload of(Buffer buffer) {
    const auto owned = std::make_shared<const Buffer>(std::move(buffer));
    return {{owned, reinterpret_cast<const std::byte*>(owned->data())}, owned->size()};
  }

  /// Waits for the bytes, and returns why they will never come, or nothing if they are here.
  /// Whoever reads a sequence's state asks this first.
  std::string fault() const { return arrival.valid() ? arrival.get() : ""; }
  std::span<const std::byte> bytes() const { return {data.get(), size}; }
};

/// The request for which a blob is written or used, as reprise/policy.h numbers it. 0 is none.
struct Turn {
  std::uint64_t conversation = 0;
  std::uint64_t number = 0;
};

/// Under pressure a tier drops what the policy says, within the invariants of reprise/policy.h.
struct BlobInfo {
  enum class Kind : std::uint8_t {
    page,
    resume_point,
    record  ///< Small, and without KV: what was rendered or served. A later put replaces it.
  };

  Key key{};
  Kind kind = Kind::page;
  std::optional<Key> parent;  ///< The blob without which this one is useless.
  std::string model;          ///< For people. It shares 200 bytes with `owner`, and is cut to fit.
  std::uint32_t end = 0;      ///< The position that it reaches, in tokens.
  std::uint32_t tokens = 0;   ///< How many tokens it saves from being read.
  bool newest = false;        ///< One of a conversation's newest two resume points.
  std::string owner{kDefaultOwner};  ///< For listing and pruning. Its key is what keeps it apart.
  std::uint32_t window = 0;          ///< That of a model which has window pages. A record has none.
  /// This page has the layers with a window. It hangs off the page that has the others.
  bool is_window_page = false;
  Turn turn;  ///< This is not stored.
};

struct TurnEnd {
  Turn turn;
  std::string owner{kDefaultOwner};
  Key last_page{};  ///< Zeros if it has no whole page.
  std::uint32_t tokens = 0;
  std::int32_t ending = 0;  ///< One of REPRISE_ENDED_*.
};

/// Why a blob is not there.
struct Loss {
  enum class Kind { unknown, evicted, damaged, tier_failed };

  Kind kind = Kind::unknown;
  std::string detail;  ///< Names the tier, and the setting or the fault; empty if unknown.
};

struct Fetched {
  std::optional<Payload> payload;
  std::string tier;       ///< The name of the tier that gave it.
  std::size_t level = 0;  ///< That tier's place in the list: higher is slower.
  /// Without a payload, why. With one, what was wrong with a faster tier, if anything.
  Loss loss;
};

/// Empty once a blob is in every tier that admits it, and in one at least. Else what went wrong and
/// the way out, for a reply's warning.
using WriteFault = std::optional<std::string>;

struct TierStatus {
  std::string name;
  std::string place;  ///< For people, such as a folder.
  bool durable = false;
  bool in_memory = false;  ///< Its capacity counts against memory.limit.
  std::uint64_t capacity = 0;
  std::uint64_t bytes = 0;
  std::uint64_t blobs = 0;
  std::uint64_t hits = 0;
  std::uint64_t bytes_read = 0;
  std::uint64_t bytes_written = 0;
  std::uint64_t evictions = 0;
  std::uint64_t damaged = 0;
  std::uint64_t failures = 0;
  std::string last_failure;
};

/// How far the tiers are with the changes up to a mark. A tier is *behind* when its oldest change
/// has waited for half a second, or up to 2 s if it has much to write.
struct WriteProgress {
  bool is_near = false;             ///< A tier that is not behind has yet to make some of them.
  bool is_delayed = false;          ///< One that is behind has.
  bool is_at_risk = false;          ///< A crash now would lose a blob that is still to be written.
  std::vector<std::string> behind;  ///< The names of all tiers that are.
};

/// Each tier makes its changes in order, on a thread of its own, so none waits for another. Only
/// the functions that say so wait for a tier. The destructor finishes the changes that are queued.
/// There may be no tiers at all.
class Store {
 public:
  virtual ~Store() = default;

  /// Whether the queue has room for a payload of this size. True of any size when it is empty.
  virtual bool has_room(std::size_t bytes) = 0;
  /// Queues a write to the tiers that lack the key. From now on `contains` and `fetch` find the
  /// blob. Ask `has_room` first, except for a record, which fails if the queue is far too full.
  virtual std::shared_future<WriteFault> put(BlobInfo info, Payload payload) = 0;
  virtual void remove(const Key& key) = 0;
  /// Notes that these blobs were useful just now.
  virtual void touch(std::span<const Key> keys, Turn turn = {}) = 0;
  /// Tells the policy that a reply has ended just now.
  virtual void end_turn(TurnEnd end) = 0;

  /// Stands for all the changes that have been queued so far.
  virtual std::uint64_t mark() const = 0;
  virtual WriteProgress progress(std::uint64_t mark) const = 0;
  /// Waits until every tier has made them, or is behind.
  virtual void await(std::uint64_t mark) const = 0;
  /// Waits for all that is queued, in every tier.
  virtual void flush() = 0;

  /// Whether the blob is queued, or was in a tier when this process last looked.
  virtual bool is_listed(const Key& key) const = 0;
  /// Asks the tiers themselves, since another server may share them, and waits. Reads no payload.
  virtual std::vector<bool> contains(std::span<const Key> keys) = 0;
  /// Each from the fastest tier whose copy is sound, ahead of waiting writes. A damaged copy is
  /// removed. A payload of up to `likely_bytes` costs one call to a tier, and a larger one two.
  virtual std::vector<std::future<Fetched>> fetch_each(std::span<const Key> keys,
                                                       std::size_t likely_bytes) = 0;
  std::future<Fetched> fetch(const Key& key, std::size_t likely_bytes = 64 << 10) {
    return std::move(fetch_each({&key, 1}, likely_bytes).front());
  }
  /// For a record that other servers replace, of which a faster tier may have an older version:
  /// waits for every tier's copy or fault. If there is none, one element says what is known.
  virtual std::vector<Fetched> fetch_copies(const Key& key, std::size_t likely_bytes) = 0;
  /// What became of a blob that `contains` does not find, as far as this process saw.
  virtual Loss loss(const Key& key) const = 0;

  /// The fastest first.
  virtual std::vector<TierStatus> status() const = 0;
};

}  // namespace reprise
