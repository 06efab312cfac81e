// A sequence's state as blobs. The layout of the bytes is the backend's, which the root key covers.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "core/cache/entry.hpp"

namespace reprise::cache {

struct Blob {
  BlobInfo info;
  Payload payload;
};

/// The KV from `start`, a page's first token, to `end`; then the recurrent state, if `size` has
/// room.
inline Payload export_run(const Context& context, const Sequence& sequence, std::uint32_t start,
                          std::uint32_t end, std::size_t size) {
  std::shared_ptr<std::byte[]> data(new std::byte[size]);
  const std::span bytes(data.get(), size);
  const std::size_t split = context.bytes_of(end - start);
  if (end > start) sequence.export_tokens(start, end - start, bytes.first(split));
  if (size > split) sequence.export_state(bytes.subspan(split));
  return {std::move(data), size};
}

inline std::optional<Key> page_before(const Trail& trail, std::uint32_t position) {
  if (position < kPageTokens) return std::nullopt;
  return trail.pages()[position / kPageTokens - 1];
}

inline Blob export_page(const Context& context, const Entry& entry, std::uint32_t index) {
  const std::uint32_t start = index * kPageTokens;
  const std::uint32_t end = start + kPageTokens;
  return {{entry.trail.pages()[index], BlobInfo::Kind::page, page_before(entry.trail, start),
           context.options.identity.name, end, kPageTokens},
          export_run(context, *entry.sequence, start, end, context.bytes_of(kPageTokens))};
}

inline BlobInfo point_info(const Context& context, const Trail& trail, std::uint32_t position) {
  return {trail.point(position),
          BlobInfo::Kind::resume_point,
          page_before(trail, position),
          context.options.identity.name,
          position,
          context.hybrid() ? position : position % kPageTokens};
}

/// On a hybrid model `position` must be the sequence's length.
inline Blob export_point(const Context& context, const Entry& entry, std::uint32_t position) {
  return {point_info(context, entry.trail, position),
          export_run(context, *entry.sequence, page_start(position), position,
                     context.point_bytes(position))};
}

}  // namespace reprise::cache
