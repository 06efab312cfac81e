// The format of a blob in a tier: a header, then the payload. docs/tiers.md has the layout.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/engine/store/store.hpp"
#include "core/engine/store/tier.hpp"

namespace reprise::store {

inline constexpr std::uint32_t kBlobFormat = 1;
inline constexpr std::size_t kBlobHeaderBytes = 320;

struct Blob {
  BlobInfo info;
  Payload payload;

  /// In a tier.
  std::uint64_t bytes() const { return kBlobHeaderBytes + payload.size; }
};

/// What was found under a key.
struct Reading {
  enum class State { absent, sound, damaged, newer_format };

  State state = State::absent;
  std::uint64_t bytes = 0;
  Blob blob;           ///< If sound.
  std::string damage;  ///< If damaged: such as "its length is wrong".
};

void write_blob(Tier& tier, const Blob& blob, double now);

/// Checks the header, its key and the blob's length, and gives no payload.
Reading read_header(Tier& tier, const Key& key);
std::vector<Reading> read_headers(Tier& tier, std::span<const Key> keys);

/// Checks everything. Nothing is allocated or read for a payload until its header has passed.
Reading read_blob(Tier& tier, const Key& key);
/// Likewise, but up to `likely_bytes` of each payload are read at once, with its header.
std::vector<Reading> read_blobs(Tier& tier, std::span<const Key> keys, std::size_t likely_bytes);

}  // namespace reprise::store
