// The format of a blob in a tier: a header of 320 bytes, then the payload. Numbers are
// little-endian, and checksums are 64-bit XXH3. Every later format begins with the same three
// fields.
//
//   offset  bytes
//        0      8  "REPRBLOB"
//        8      4  The format: 1.
//       12      4  Its bitwise complement, which tells a newer format from a flipped bit.
//       16     32  The key.
//       48     32  The parent's key, or zeros.
//       80      8  The payload's length.
//       88      8  The payload's checksum.
//       96      4  The token position that it reaches.
//      100      4  The tokens that it saves from being prefilled.
//      104      1  The kind: 0 page, 1 resume point, 2 record.
//      105      1  Flags: 1 has a parent, 2 is among the newest, 4 is a window page.
//      106      1  The length of the model's name.
//      107      1  The length of the owner's name, which is 0 for `default`.
//      108      4  The window of a model that has window pages, or 0.
//      112    200  The model's name, and then the owner's.
//      312      8  The checksum of all the above.
//
// A blob in a newer format is never read, replaced, evicted or pruned, nor counted in a tier's
// size.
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

  /// What it takes in a tier, with its header.
  std::uint64_t bytes() const { return kBlobHeaderBytes + payload.size; }
};

/// What was found under a key.
struct Reading {
  enum class State { absent, sound, damaged, newer_format };

  State state = State::absent;
  std::uint64_t bytes = 0;
  Blob blob;           ///< Set only if it is sound.
  std::string damage;  ///< For a damaged blob, such as "its length is wrong".
};

void write_blob(Tier& tier, const Blob& blob, double now);

/// Checks the header, its key and the blob's length, and gives no payload.
Reading read_header(Tier& tier, const Key& key);
std::vector<Reading> read_headers(Tier& tier, std::span<const Key> keys);

/// Checks everything. Nothing is allocated or read for a payload until its header has passed.
Reading read_blob(Tier& tier, const Key& key);
/// Checks everything too, but up to `likely_bytes` of each payload are read at once, with its
/// header.
std::vector<Reading> read_blobs(Tier& tier, std::span<const Key> keys, std::size_t likely_bytes);

}  // namespace reprise::store
