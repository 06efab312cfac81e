// The base class of a KV quantizer that is told whether a row is a key or a value, and its layer.
// kv.h has the contract. One that treats all rows alike is simpler: see kv.hpp.
#pragma once

#include <compare>
#include <map>
#include <mutex>
#include <optional>

#include "kv.hpp"

namespace reprise::sdk {

/// See reprise_kv_rows.
struct KvRows {
  enum Kind : std::int32_t {
    keys = REPRISE_KV_KEYS,
    values = REPRISE_KV_VALUES,
    latents = REPRISE_KV_LATENTS,
  };

  Kind kind;
  std::int32_t layer;
  std::int32_t layer_count;

  auto operator<=>(const KvRows&) const = default;
};

class LayeredKvQuantizer : public Plugin {
 public:
  using Format = KvQuantizer::Format;

  /// `layout` is a literal. It and `revision` name the whole scheme, in the keys of cached pages.
  LayeredKvQuantizer(const char* layout, std::uint32_t revision)
      : table_{.size = sizeof table_,
               .context = this,
               .layout = layout,
               .revision = revision,
               .choose = call_choose} {}

  /// Returns how these rows are held, or nothing for 16 bits. Throws to refuse them. Once it has
  /// answered for some rows, it is not asked for them again.
  virtual std::optional<Format> format(KvRows rows) const = 0;
  virtual void encode(KvRows rows, std::span<const float> row,
                      std::byte* blocks) const noexcept = 0;
  virtual void decode(KvRows rows, const std::byte* blocks,
                      std::span<float> row) const noexcept = 0;

  const void* find_interface(std::string_view id) const override {
    return id == REPRISE_KV_INTERFACE ? &table_ : nullptr;
  }

 private:
  struct Choice {
    const LayeredKvQuantizer* owner;
    KvRows rows;
    std::optional<reprise_kv_quantizer> table = {};
  };

  const reprise_kv_quantizer* choose(KvRows rows) const {
    const std::lock_guard lock(mutex_);
    if (!choices_.contains(rows)) {
      const std::optional<Format> it = format(rows);
      Choice& made = choices_.emplace(rows, Choice{this, rows}).first->second;
      if (it) {
        made.table = {sizeof *made.table, &made,           it->layout,         it->revision,
                      it->block_values,   it->block_bytes, it->rotate ? 1 : 0, call_encode,
                      call_decode};
      }
    }
    const Choice& choice = choices_.at(rows);
    return choice.table ? &*choice.table : nullptr;
  }

  static reprise_status call_choose(const reprise_kv_quantizer* table, const reprise_kv_rows* given,
                                    const reprise_kv_quantizer** chosen, reprise_error* error) {
    return guarded(error, [&] {
      const reprise_kv_rows rows = read_sized(given);
      *chosen = static_cast<const LayeredKvQuantizer*>(table->context)
                    ->choose({static_cast<KvRows::Kind>(rows.kind), rows.layer,
                              static_cast<std::int32_t>(rows.layer_count)});
    });
  }
  static void call_encode(const reprise_kv_quantizer* table, const float* row, std::size_t count,
                          void* blocks) {
    const Choice& it = *static_cast<const Choice*>(table->context);
    it.owner->encode(it.rows, {row, count}, static_cast<std::byte*>(blocks));
  }
  static void call_decode(const reprise_kv_quantizer* table, const void* blocks, std::size_t count,
                          float* row) {
    const Choice& it = *static_cast<const Choice*>(table->context);
    it.owner->decode(it.rows, static_cast<const std::byte*>(blocks), {row, count});
  }

  reprise_kv_quantizer table_;
  mutable std::mutex mutex_;
  mutable std::map<KvRows, Choice> choices_;
};

}  // namespace reprise::sdk
