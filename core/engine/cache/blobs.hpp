// A sequence's state as the blobs that the tiers hold.
//
// A page is the KV of kPageTokens tokens. A resume point hangs off a page at any position, and
// holds the KV of the tokens after that page and then, on a hybrid model, the recurrent state. The
// layout of those bytes is the backend's, which the root key covers.
//
// A model with window pages has one beside each page, and a resume point has both kinds of KV.
//
// A page or a point may end in a drafter's identity and what that drafter keeps of the same tokens.
// This needs no keys, writes or eviction order of its own, and another drafter just passes over it.
//
// An export may return before its bytes have left a device. See Payload::fault.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/engine/cache/resident_set.hpp"

namespace reprise::cache {

struct ExportedBlob {
  BlobInfo info;
  Payload payload;
};

/// Views of the parts of a blob. Those of the drafter are empty unless the present one wrote them.
struct BlobParts {
  /// The payload must hold `count` tokens at least, and must outlive the parts.
  BlobParts(const Context& context, const Payload& payload, std::uint32_t count, bool is_point);

  std::span<const std::byte> tokens;
  std::span<const std::byte> window;  ///< Only a resume point has this.
  std::span<const std::byte> state;
  std::span<const std::byte> drafter_tokens;
  std::span<const std::byte> drafter_recurrent;
};

/// Returns the key of the last whole page before `position`, which is the parent of a blob there.
std::optional<Key> page_before(const PageChain& chain, std::uint32_t position);

/// Returns what the store is told of the resume point at `position`.
BlobInfo point_info(const Context& context, const PageChain& chain, std::uint32_t position);

/// Copies the page with this index out of the backend. Throws what the backend throws.
ExportedBlob export_page(const Context& context, const ResidentSequence& sequence,
                         std::uint32_t index);

/// Does the same for a window page, which the sequence must hold.
ExportedBlob export_window_page(const Context& context, const ResidentSequence& sequence,
                                std::uint32_t index);

/// Copies a resume point out of the backend, which must hold its window page. On a hybrid model
/// `position` must be the sequence's length. Throws what the backend throws.
ExportedBlob export_point(const Context& context, const ResidentSequence& sequence,
                          std::uint32_t position);

}  // namespace reprise::cache
