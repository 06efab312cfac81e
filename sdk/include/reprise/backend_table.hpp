// The C table behind Backend. backend.hpp includes this at its end.
#pragma once

#include "backend.hpp"

namespace reprise::sdk {

/// The C table's functions. The opaque handles are pointers to Model and Sequence.
namespace backend_abi {

inline const Backend& self(const reprise_backend* backend) {
  return *static_cast<const Backend*>(backend->context);
}
inline Model* self(reprise_model* model) { return reinterpret_cast<Model*>(model); }
inline Sequence* self(reprise_sequence* sequence) { return reinterpret_cast<Sequence*>(sequence); }
inline const Sequence* self(const reprise_sequence* sequence) {
  return reinterpret_cast<const Sequence*>(sequence);
}
inline reprise_sequence* handle(std::unique_ptr<Sequence> sequence) {
  return reinterpret_cast<reprise_sequence*>(sequence.release());
}
inline Limits convert(const reprise_limits* given) {
  const reprise_limits limits = read_sized(given);
  return {limits.context,
          limits.step_tokens,
          limits.step_outputs,
          limits.pool_tokens,
          limits.state_slots,
          limits.kv,
          limits.draft_tokens,
          limits.pictures != 0,
          {limits.taps, limits.taps + limits.tap_count},
          limits.lender_graph ? std::optional(import_graph(*limits.lender_graph)) : std::nullopt,
          reinterpret_cast<const Model*>(limits.lender),
          limits.delegate,
          limits.delegate_host,
          limits.window_tokens,
          limits.shortlist,
          limits.known_tokens,
          limits.leaving_tokens};
}
inline void require_abilities(const Abilities& has, const reprise_limits& limits) {
  const auto refuse = [](const char* lack) { throw Failure(lack, REPRISE_UNSUPPORTED); };
  if (limits.draft_tokens > 0 && !has.drafts) refuse("it cannot verify a drafter's tokens");
  if (limits.tap_count > 0 && !has.taps) refuse("it cannot hand out a model's inner values");
  if (limits.pictures != 0 && !has.pictures) refuse("it cannot take pictures");
  if (limits.kv != nullptr && read_sized(limits.kv).choose != nullptr && !has.layered_kv)
    refuse("it holds all keys and values alike, and use.kv does not");
}

inline void write_traits(const Traits& found, reprise_traits* traits) {
  write_sized({.exact = found.exact ? 1 : 0,
               .numerics = found.numerics.c_str(),
               .device = found.device.c_str(),
               .float_products = found.arithmetic.float_products,
               .quantized_products = found.arithmetic.quantized_products,
               .attention = found.arithmetic.attention,
               .sums = found.arithmetic.sums,
               .rows = found.arithmetic.rows,
               .int8_block = found.arithmetic.int8_block},
              traits);
}

inline reprise_status accepts(const reprise_backend* backend, const reprise_host* host,
                              const reprise_node* node, reprise_error* error) {
  return guarded(error, [&] { self(backend).accept(Host(host), import_node(*node)); });
}

inline reprise_status plan(const reprise_backend* backend, const reprise_host* host,
                           const reprise_graph* graph, const reprise_limits* limits,
                           reprise_footprint* footprint, reprise_error* error) {
  return guarded(error, [&] {
    require_abilities(self(backend).abilities(), read_sized(limits));
    const Footprint found = self(backend).plan(Host(host), import_graph(*graph), convert(limits));
    write_sized({.weight_bytes = found.weight_bytes,
                 .scratch_bytes = found.scratch_bytes,
                 .token_bytes = found.token_bytes,
                 .token_grain = found.token_grain,
                 .state_bytes = found.state_bytes,
                 .host_bytes = found.host_bytes,
                 .host_token_bytes = found.host_token_bytes,
                 .host_state_bytes = found.host_state_bytes,
                 .window = found.window,
                 .window_token_bytes = found.window_token_bytes,
                 .step_tokens = found.step_tokens,
                 .step_grain = found.step_grain,
                 .shortlist = found.shortlist},
                footprint);
  });
}

inline reprise_status load(const reprise_backend* backend, const reprise_host* host,
                           const reprise_graph* graph, const reprise_limits* limits,
                           reprise_model** model, reprise_error* error) {
  return guarded(error, [&] {
    auto loaded = self(backend).load(Host(host), import_graph(*graph), convert(limits));
    *model = reinterpret_cast<reprise_model*>(loaded.release());
  });
}

inline void unload(reprise_model* model) { delete self(model); }

inline void traits(const reprise_model* model, reprise_traits* traits) {
  write_traits(reinterpret_cast<const Model*>(model)->traits(), traits);
}

inline reprise_status create(reprise_model* model, reprise_sequence** sequence,
                             reprise_error* error) {
  return guarded(error, [&] { *sequence = handle(self(model)->create()); });
}

inline reprise_status fork(const reprise_sequence* source, std::uint32_t length,
                           reprise_sequence** sequence, reprise_error* error) {
  return guarded(error, [&] { *sequence = handle(self(source)->fork(length)); });
}

inline reprise_status reserve(reprise_sequence* sequence, std::uint32_t count,
                              reprise_error* error) {
  return guarded(error, [&] { self(sequence)->reserve(count); });
}

inline reprise_status truncate(reprise_sequence* sequence, std::uint32_t length,
                               reprise_error* error) {
  return guarded(error, [&] { self(sequence)->truncate(length); });
}

inline void release(reprise_sequence* sequence) { delete self(sequence); }

inline reprise_status step(reprise_model* model, const reprise_feed* const* feeds,
                           std::size_t feed_count, reprise_error* error) {
  return guarded(error, [&] {
    std::vector<Feed> converted;
    for (const reprise_feed* given : std::span(feeds, feed_count)) {
      const reprise_feed feed = read_sized(given);
      converted.push_back({self(feed.sequence),
                           {feed.tokens, feed.token_count},
                           feed.output_count,
                           feed.logits,
                           feed.draft_count,
                           feed.position_offset,
                           feed.inputs,
                           feed.taps,
                           feed.embeddings,
                           feed.positions,
                           feed.lookahead,
                           feed.listed_tokens,
                           feed.listed_logits,
                           feed.listed_shares,
                           feed.temperature});
    }
    self(model)->step(converted);
  });
}

inline reprise_status export_tokens(const reprise_sequence* sequence, std::uint32_t first,
                                    std::uint32_t count, void* bytes, reprise_error* error) {
  return guarded(error, [&] { self(sequence)->export_tokens(first, count, bytes); });
}

inline reprise_status import_tokens(reprise_sequence* sequence, std::uint32_t count,
                                    const void* bytes, reprise_error* error) {
  return guarded(error, [&] { self(sequence)->import_tokens(count, bytes); });
}

inline reprise_status export_state(const reprise_sequence* sequence, void* bytes,
                                   reprise_error* error) {
  return guarded(error, [&] { self(sequence)->export_state(bytes); });
}

inline reprise_status import_state(reprise_sequence* sequence, const void* bytes,
                                   reprise_error* error) {
  return guarded(error, [&] { self(sequence)->import_state(bytes); });
}

inline reprise_status keep(reprise_sequence* sequence, std::uint32_t count, reprise_error* error) {
  return guarded(error, [&] { self(sequence)->keep(count); });
}

inline reprise_status device(const reprise_backend* backend, const reprise_host* host,
                             reprise_device* device, reprise_error* error) {
  return guarded(error, [&] {
    const Device found = self(backend).device(Host(host));
    reprise_device answer{.total_bytes = found.total_bytes,
                          .available_bytes = found.available_bytes,
                          .host_bytes = found.host_bytes,
                          .unified = found.unified ? 1 : 0};
    copy_text(found.name, answer.name);
    write_sized(answer, device);
  });
}

inline std::int32_t delegates(const reprise_backend* backend) {
  return self(backend).abilities().delegates ? 1 : 0;
}

inline reprise_status withhold(reprise_model* model, std::uint64_t tokens, reprise_error* error) {
  return guarded(error, [&] { self(model)->withhold(tokens); });
}

inline reprise_status reserve_window(reprise_sequence* sequence, std::uint32_t count,
                                     reprise_error* error) {
  return guarded(error, [&] { self(sequence)->reserve_window(count); });
}

inline reprise_status export_window(const reprise_sequence* sequence, std::uint32_t first,
                                    std::uint32_t count, void* bytes, reprise_error* error) {
  return guarded(error, [&] { self(sequence)->export_window(first, count, bytes); });
}

inline reprise_status import_window(reprise_sequence* sequence, std::uint32_t first,
                                    std::uint32_t count, const void* bytes, reprise_error* error) {
  return guarded(error, [&] { self(sequence)->import_window(first, count, bytes); });
}

inline reprise_status drop_window(reprise_sequence* sequence, std::uint32_t first,
                                  reprise_error* error) {
  return guarded(error, [&] { self(sequence)->drop_window(first); });
}

inline reprise_status read_logits(const reprise_sequence* sequence, std::uint32_t output,
                                  float* logits, reprise_error* error) {
  return guarded(error, [&] { self(sequence)->read_logits(output, logits); });
}

inline reprise_status begin_export(const reprise_sequence* sequence, const reprise_export* given,
                                   reprise_error* error) {
  return guarded(error, [&] {
    const reprise_export it = read_sized(given);
    self(sequence)->begin_export(
        {it.first, it.count, it.tokens, it.window, it.state, std::bind_front(it.done, it.context)});
  });
}

}  // namespace backend_abi

inline reprise_backend Backend::make_table() {
  namespace abi = backend_abi;
  return {sizeof(reprise_backend),
          this,
          abi::accepts,
          abi::plan,
          abi::load,
          abi::unload,
          abi::traits,
          abi::create,
          abi::fork,
          abi::reserve,
          abi::truncate,
          abi::release,
          abi::step,
          abi::export_tokens,
          abi::import_tokens,
          abi::export_state,
          abi::import_state,
          abi::keep,
          abi::device,
          abi::delegates,
          abi::withhold,
          abi::reserve_window,
          abi::export_window,
          abi::import_window,
          abi::drop_window,
          abi::read_logits,
          abi::begin_export,
          1};
}

}  // namespace reprise::sdk
