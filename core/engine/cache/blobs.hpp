// A sequence's state as blobs. The layout of the bytes is the backend's, which the root key covers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "core/engine/cache/resident_set.hpp"

namespace reprise::cache {

struct ExportedBlob {
  BlobInfo info;
  Payload payload;
};

/// The KV from `start`, a page's first token, to `end`; the recurrent state, if a point has one;
/// and the drafter state, if the sequence has one.
inline Payload export_run(const Context& context, Sequence& sequence, std::uint32_t start,
                          std::uint32_t end, bool is_point) {
  const std::uint32_t count = end - start;
  const std::size_t split = context.bytes_of(count);
  const std::size_t own = is_point ? context.point_bytes(end) : split;
  const std::size_t size = own + context.drafter_bytes(count, is_point);
  std::shared_ptr<std::byte[]> data(new std::byte[size]);
  const std::span bytes(data.get(), size);
  if (count > 0) sequence.export_tokens(start, count, bytes.first(split));
  if (own > split) sequence.export_state(bytes.subspan(split, own - split));
  if (size == own || sequence.drafter_state() == nullptr) return {std::move(data), own};

  const DrafterStateFormat& format = context.runner.capacity().drafter_state;
  std::ranges::copy(std::as_bytes(std::span(format.identity)), bytes.subspan(own).begin());
  const std::span drafter_state = bytes.subspan(own + sizeof(Key));
  const std::size_t tokens = count * format.token_bytes;
  const bool has_drafter_state = sequence.drafter_state()->export_range(
      start, count, drafter_state.first(tokens), drafter_state.subspan(tokens));
  return {std::move(data), has_drafter_state ? size : own};
}

/// The parts of what export_run gave. Those of the drafter state are empty unless it is this
/// drafter's.
struct BlobParts {
  BlobParts(const Context& context, const Payload& payload, std::uint32_t count, bool is_point) {
    const Capacity& capacity = context.runner.capacity();
    tokens = payload.bytes().first(context.bytes_of(count));
    state = payload.bytes().subspan(tokens.size(), is_point ? capacity.state_bytes : 0);
    const std::span rest = payload.bytes().subspan(tokens.size() + state.size());
    if (rest.empty() || rest.size() != context.drafter_bytes(count, is_point) ||
        !std::ranges::equal(rest.first(sizeof(Key)),
                            std::as_bytes(std::span(capacity.drafter_state.identity)))) {
      return;
    }
    drafter_tokens = rest.subspan(sizeof(Key), count * capacity.drafter_state.token_bytes);
    drafter_recurrent = rest.subspan(sizeof(Key) + drafter_tokens.size());
  }

  std::span<const std::byte> tokens;
  std::span<const std::byte> state;
  std::span<const std::byte> drafter_tokens;
  std::span<const std::byte> drafter_recurrent;
};

inline std::optional<Key> page_before(const PageChain& chain, std::uint32_t position) {
  if (position < kPageTokens) return std::nullopt;
  return chain.pages()[position / kPageTokens - 1];
}

inline ExportedBlob export_page(const Context& context, const ResidentSequence& sequence,
                                std::uint32_t index) {
  const std::uint32_t start = index * kPageTokens;
  const std::uint32_t end = start + kPageTokens;
  return {
      {sequence.chain.pages()[index], BlobInfo::Kind::page, page_before(sequence.chain, start),
       context.options.identity.name, end, kPageTokens, false, sequence.chain.partition().owner()},
      export_run(context, *sequence.backend, start, end, false)};
}

inline BlobInfo point_info(const Context& context, const PageChain& chain, std::uint32_t position) {
  return {chain.point(position),
          BlobInfo::Kind::resume_point,
          page_before(chain, position),
          context.options.identity.name,
          position,
          context.hybrid() ? position : position % kPageTokens,
          false,
          chain.partition().owner()};
}

/// On a hybrid model `position` must be the sequence's length.
inline ExportedBlob export_point(const Context& context, const ResidentSequence& sequence,
                                 std::uint32_t position) {
  return {point_info(context, sequence.chain, position),
          export_run(context, *sequence.backend, page_start(position), position, true)};
}

}  // namespace reprise::cache
