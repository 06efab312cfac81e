#include "core/engine/cache/blobs.hpp"

#include <algorithm>
#include <memory>
#include <utility>

namespace reprise::cache {
namespace {

/// Begins an export whose parts lie in `data`, which it keeps until the backend has done with it.
std::shared_future<std::string> begin_export(const Sequence& sequence, Export wanted,
                                             std::shared_ptr<std::byte[]> data) {
  const auto arrived = std::make_shared<std::promise<std::string>>();
  std::shared_future<std::string> arrival = arrived->get_future();
  wanted.done = [arrived, kept = std::move(data)](const char* fault) {
    arrived->set_value(fault ? std::string("its state could not be exported: ") + fault : "");
  };
  sequence.begin_export(wanted);
  return arrival;
}

/// Exports the tokens from `start`, a page's first, to `end`, and what goes with them.
Payload export_run(const Context& context, Sequence& sequence, std::uint32_t start,
                   std::uint32_t end, bool is_point) {
  const std::uint32_t count = end - start;
  const std::size_t split = context.bytes_of(count);
  const std::size_t kv = split + (is_point ? context.window_bytes_of(count) : 0);
  const std::size_t own = is_point ? context.point_bytes(end) : split;
  const std::size_t size = own + context.drafter_bytes(count, is_point);
  const std::shared_ptr<std::byte[]> data(new std::byte[size]);
  const std::span bytes(data.get(), size);
  const Export wanted{start, count, bytes.first(split), bytes.subspan(split, kv - split),
                      bytes.subspan(kv, own - kv)};
  Payload payload{data, own, begin_export(sequence, wanted, data)};
  if (size == own || sequence.drafter_state() == nullptr) return payload;

  const DrafterStateFormat& format = context.runner.capacity().drafter_state;
  std::ranges::copy(std::as_bytes(std::span(format.identity)), bytes.subspan(own).begin());
  const std::span drafter_state = bytes.subspan(own + sizeof(Key));
  const std::size_t tokens = count * format.token_bytes;
  const bool has_drafter_state = sequence.drafter_state()->export_range(
      start, count, drafter_state.first(tokens), drafter_state.subspan(tokens));
  if (has_drafter_state) payload.size = size;
  return payload;
}

}  // namespace

BlobParts::BlobParts(const Context& context, const Payload& payload, std::uint32_t count,
                     bool is_point) {
  const Capacity& capacity = context.runner.capacity();
  tokens = payload.bytes().first(context.bytes_of(count));
  window = payload.bytes().subspan(tokens.size(), is_point ? context.window_bytes_of(count) : 0);
  const std::size_t kv = tokens.size() + window.size();
  state = payload.bytes().subspan(kv, is_point ? capacity.state_bytes : 0);
  const std::span rest = payload.bytes().subspan(kv + state.size());
  if (rest.empty() || rest.size() != context.drafter_bytes(count, is_point) ||
      !std::ranges::equal(rest.first(sizeof(Key)),
                          std::as_bytes(std::span(capacity.drafter_state.identity)))) {
    return;
  }
  drafter_tokens = rest.subspan(sizeof(Key), count * capacity.drafter_state.token_bytes);
  drafter_recurrent = rest.subspan(sizeof(Key) + drafter_tokens.size());
}

std::optional<Key> page_before(const PageChain& chain, std::uint32_t position) {
  if (position < kPageTokens) return std::nullopt;
  return chain.pages()[position / kPageTokens - 1];
}

ExportedBlob export_page(const Context& context, const ResidentSequence& sequence,
                         std::uint32_t index) {
  const std::uint32_t start = index * kPageTokens;
  const std::uint32_t end = start + kPageTokens;
  return {{sequence.chain().pages()[index], BlobInfo::Kind::page,
           page_before(sequence.chain(), start), context.options.identity.name, end, kPageTokens,
           false, sequence.chain().partition().owner(), context.window()},
          export_run(context, sequence.backend(), start, end, false)};
}

ExportedBlob export_window_page(const Context& context, const ResidentSequence& sequence,
                                std::uint32_t index) {
  const Key& page = sequence.chain().pages()[index];
  const std::size_t size = context.window_bytes_of(kPageTokens);
  const std::shared_ptr<std::byte[]> data(new std::byte[size]);
  const Export wanted{index * kPageTokens, kPageTokens, {}, {data.get(), size}};
  return {{window_key(page), BlobInfo::Kind::page, page, context.options.identity.name,
           (index + 1) * kPageTokens, kPageTokens, false, sequence.chain().partition().owner(),
           context.window(), true},
          {data, size, begin_export(sequence.backend(), wanted, data)}};
}

BlobInfo point_info(const Context& context, const PageChain& chain, std::uint32_t position) {
  return {chain.point(position),
          BlobInfo::Kind::resume_point,
          page_before(chain, position),
          context.options.identity.name,
          position,
          context.hybrid() ? position : position % kPageTokens,
          false,
          chain.partition().owner(),
          context.window()};
}

ExportedBlob export_point(const Context& context, const ResidentSequence& sequence,
                          std::uint32_t position) {
  return {point_info(context, sequence.chain(), position),
          export_run(context, sequence.backend(), page_start(position), position, true)};
}

}  // namespace reprise::cache
