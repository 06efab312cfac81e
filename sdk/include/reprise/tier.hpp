// The base classes of a cache tier. tier.h has the contract.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugin.hpp"
#include "tier.h"

namespace reprise::sdk {

using BlobKey = std::array<std::uint8_t, REPRISE_KEY_BYTES>;
using Bytes = std::span<const std::byte>;

/// See reprise_tier_traits.
struct TierTraits {
  std::uint64_t capacity = 0;
  bool durable = false;
  bool in_memory = false;
  bool shared = false;
  std::string place = {};
  std::string fault = {};
};

class BlobSink {
 public:
  explicit BlobSink(const reprise_blob_sink* sink) : sink_(sink) {}

  /// The most that the host wants of a blob.
  std::uint64_t limit() const { return read_sized(sink_).limit; }
  /// Room for as much of the start of a blob of this size as the host wants. Fill all of it.
  std::span<std::byte> reserve(std::uint64_t blob_bytes) const {
    void* room = read_sized(sink_).reserve(sink_, blob_bytes);
    if (room == nullptr) throw Failure("there is no memory for a blob");
    return {static_cast<std::byte*>(room), std::min(blob_bytes, limit())};
  }
  /// In place of `reserve`, for a blob that is in memory.
  void copy(Bytes blob) const {
    const std::span<std::byte> room = reserve(blob.size());
    std::copy_n(blob.begin(), room.size(), room.begin());
  }

 private:
  const reprise_blob_sink* sink_;
};

class BlobVisitor {
 public:
  explicit BlobVisitor(const reprise_blob_visitor* visitor) : visitor_(visitor) {}

  void operator()(const BlobKey& key, std::uint64_t bytes, double last_used = 0) const {
    read_sized(visitor_).visit(visitor_, key.data(), bytes, last_used);
  }

 private:
  const reprise_blob_visitor* visitor_;
};

/// An open tier. Its functions are called from several threads at once, and throw when they fail.
class Blobs {
 public:
  virtual ~Blobs() = default;

  virtual TierTraits traits() = 0;
  virtual void put(const BlobKey& key, Bytes head, Bytes body, double now) = 0;
  virtual void get(const BlobKey& key, BlobSink sink) = 0;
  virtual bool contains(const BlobKey& key) = 0;
  /// These two are for a tier that can ask for many keys at the price of one.
  virtual void get_each(std::span<const BlobKey> keys, std::span<const BlobSink> sinks) {
    for (std::size_t i = 0; i < keys.size(); ++i) get(keys[i], sinks[i]);
  }
  virtual void contains_each(std::span<const BlobKey> keys, std::uint8_t* found) {
    for (const BlobKey& key : keys) *found++ = contains(key) ? 1 : 0;
  }
  virtual void touch(std::span<const BlobKey> /*keys*/, double /*now*/) {}
  virtual void remove(const BlobKey& key) = 0;
  virtual void list(BlobVisitor visit) = 0;
};

class CacheTier : public Plugin {
 public:
  virtual std::unique_ptr<Blobs> open(Host host, const reprise_tier_needs& needs) const = 0;

  const void* find_interface(std::string_view id) const override {
    return id == REPRISE_TIER_INTERFACE ? &table_ : nullptr;
  }

 private:
  static Blobs& self(reprise_blobs* blobs) { return *reinterpret_cast<Blobs*>(blobs); }
  static std::span<const BlobKey> keys_at(const std::uint8_t* keys, std::size_t count) {
    return {reinterpret_cast<const BlobKey*>(keys), count};
  }
  static const BlobKey& key_at(const std::uint8_t* key) { return keys_at(key, 1)[0]; }

  static reprise_status call_open(const reprise_tier* tier, const reprise_host* host,
                                  const reprise_tier_needs* needs, reprise_blobs** blobs,
                                  reprise_error* error) {
    return guarded(error, [&] {
      auto opened =
          static_cast<const CacheTier*>(tier->context)->open(Host(host), read_sized(needs));
      *blobs = reinterpret_cast<reprise_blobs*>(opened.release());
    });
  }
  static void call_close(reprise_blobs* blobs) { delete &self(blobs); }
  static void call_traits(reprise_blobs* blobs, reprise_tier_traits* traits) {
    reprise_tier_traits answer = read_sized(traits);
    auto error = sized<reprise_error>();
    const reprise_status status = guarded(&error, [&] {
      const TierTraits given = self(blobs).traits();
      answer.capacity = given.capacity;
      answer.durable = given.durable ? 1 : 0;
      answer.in_memory = given.in_memory ? 1 : 0;
      answer.shared = given.shared ? 1 : 0;
      copy_text(given.place, answer.place);
      copy_text(given.fault, answer.fault);
    });
    if (status != REPRISE_OK) copy_text(error.message, answer.fault);
    write_sized(answer, traits);
  }
  static reprise_status call_put(reprise_blobs* blobs, const std::uint8_t* key, const void* head,
                                 std::size_t head_bytes, const void* body, std::size_t body_bytes,
                                 double now, reprise_error* error) {
    return guarded(error, [&] {
      self(blobs).put(key_at(key), {static_cast<const std::byte*>(head), head_bytes},
                      {static_cast<const std::byte*>(body), body_bytes}, now);
    });
  }
  static reprise_status call_get(reprise_blobs* blobs, const std::uint8_t* key,
                                 const reprise_blob_sink* sink, reprise_error* error) {
    return guarded(error, [&] { self(blobs).get(key_at(key), BlobSink(sink)); });
  }
  static reprise_status call_get_each(reprise_blobs* blobs, const std::uint8_t* keys,
                                      std::size_t count, const reprise_blob_sink* const* sinks,
                                      reprise_error* error) {
    return guarded(error, [&] {
      self(blobs).get_each(keys_at(keys, count), std::vector<BlobSink>(sinks, sinks + count));
    });
  }
  static reprise_status call_contains(reprise_blobs* blobs, const std::uint8_t* keys,
                                      std::size_t count, std::uint8_t* found,
                                      reprise_error* error) {
    return guarded(error, [&] { self(blobs).contains_each(keys_at(keys, count), found); });
  }
  static reprise_status call_touch(reprise_blobs* blobs, const std::uint8_t* keys,
                                   std::size_t count, double now, reprise_error* error) {
    return guarded(error, [&] { self(blobs).touch(keys_at(keys, count), now); });
  }
  static reprise_status call_remove(reprise_blobs* blobs, const std::uint8_t* key,
                                    reprise_error* error) {
    return guarded(error, [&] { self(blobs).remove(key_at(key)); });
  }
  static reprise_status call_list(reprise_blobs* blobs, const reprise_blob_visitor* visitor,
                                  reprise_error* error) {
    return guarded(error, [&] { self(blobs).list(BlobVisitor(visitor)); });
  }

  reprise_tier table_{sizeof table_, this,        call_open, call_close,
                      call_traits,   call_put,    call_get,  call_contains,
                      call_touch,    call_remove, call_list, call_get_each};
};

}  // namespace reprise::sdk
