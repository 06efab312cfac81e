// A sequence's state as blobs. The layout of the bytes is the backend's, which the root key covers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "core/engine/cache/entry.hpp"

namespace reprise::cache {

struct Blob {
  BlobInfo info;
  Payload payload;
};

/// The KV from `start`, a page's first token, to `end`; the recurrent state, if a point has one;
/// and the annex, if the sequence has one.
inline Payload export_run(const Context& context, Sequence& sequence, std::uint32_t start,
                          std::uint32_t end, bool is_point) {
  const std::uint32_t count = end - start;
  const std::size_t split = context.bytes_of(count);
  const std::size_t own = is_point ? context.point_bytes(end) : split;
  const std::size_t size = own + context.annex_bytes(count, is_point);
  std::shared_ptr<std::byte[]> data(new std::byte[size]);
  const std::span bytes(data.get(), size);
  if (count > 0) sequence.export_tokens(start, count, bytes.first(split));
  if (own > split) sequence.export_state(bytes.subspan(split, own - split));
  if (size == own || sequence.annex() == nullptr) return {std::move(data), own};

  const AnnexFormat& format = context.runner.capacity().annex;
  std::ranges::copy(std::as_bytes(std::span(format.identity)), bytes.subspan(own).begin());
  const std::span annex = bytes.subspan(own + sizeof(Key));
  const std::size_t tokens = count * format.token_bytes;
  const bool has_annex =
      sequence.annex()->export_annex(start, count, annex.first(tokens), annex.subspan(tokens));
  return {std::move(data), has_annex ? size : own};
}

/// The parts of what export_run gave. Those of the annex are empty unless it is this drafter's.
struct Run {
  Run(const Context& context, const Payload& payload, std::uint32_t count, bool is_point) {
    const Capacity& capacity = context.runner.capacity();
    tokens = payload.bytes().first(context.bytes_of(count));
    state = payload.bytes().subspan(tokens.size(), is_point ? capacity.state_bytes : 0);
    const std::span rest = payload.bytes().subspan(tokens.size() + state.size());
    if (rest.empty() || rest.size() != context.annex_bytes(count, is_point) ||
        !std::ranges::equal(rest.first(sizeof(Key)),
                            std::as_bytes(std::span(capacity.annex.identity)))) {
      return;
    }
    annex_tokens = rest.subspan(sizeof(Key), count * capacity.annex.token_bytes);
    annex_state = rest.subspan(sizeof(Key) + annex_tokens.size());
  }

  std::span<const std::byte> tokens;
  std::span<const std::byte> state;
  std::span<const std::byte> annex_tokens;
  std::span<const std::byte> annex_state;
};

inline std::optional<Key> page_before(const Trail& trail, std::uint32_t position) {
  if (position < kPageTokens) return std::nullopt;
  return trail.pages()[position / kPageTokens - 1];
}

inline Blob export_page(const Context& context, const Entry& entry, std::uint32_t index) {
  const std::uint32_t start = index * kPageTokens;
  const std::uint32_t end = start + kPageTokens;
  return {{entry.trail.pages()[index], BlobInfo::Kind::page, page_before(entry.trail, start),
           context.options.identity.name, end, kPageTokens, false, entry.trail.partition().owner()},
          export_run(context, *entry.sequence, start, end, false)};
}

inline BlobInfo point_info(const Context& context, const Trail& trail, std::uint32_t position) {
  return {trail.point(position),
          BlobInfo::Kind::resume_point,
          page_before(trail, position),
          context.options.identity.name,
          position,
          context.hybrid() ? position : position % kPageTokens,
          false,
          trail.partition().owner()};
}

/// On a hybrid model `position` must be the sequence's length.
inline Blob export_point(const Context& context, const Entry& entry, std::uint32_t position) {
  return {point_info(context, entry.trail, position),
          export_run(context, *entry.sequence, page_start(position), position, true)};
}

}  // namespace reprise::cache
