// The base class of a KV quantizer that treats all rows alike. kv.h has the contract. One that
// tells keys from values, or layers apart, starts from layered_kv.hpp.
#pragma once

#include <cstddef>
#include <span>

#include "kv.h"
#include "plugin.hpp"

namespace reprise::sdk {

class KvQuantizer : public Plugin {
 public:
  struct Format {
    const char* layout;  ///< A literal.
    std::uint32_t revision;
    std::uint32_t block_values;
    std::uint32_t block_bytes;
    bool rotate;
  };

  explicit KvQuantizer(const Format& format)
      : table_{sizeof table_,         this,
               format.layout,         format.revision,
               format.block_values,   format.block_bytes,
               format.rotate ? 1 : 0, call_encode,
               call_decode,           nullptr} {}

  virtual void encode(std::span<const float> row, std::byte* blocks) const noexcept = 0;
  virtual void decode(const std::byte* blocks, std::span<float> row) const noexcept = 0;

  const void* find_interface(std::string_view id) const override {
    return id == REPRISE_KV_INTERFACE ? &table_ : nullptr;
  }

 private:
  static const KvQuantizer& self(const reprise_kv_quantizer* table) {
    return *static_cast<const KvQuantizer*>(table->context);
  }
  static void call_encode(const reprise_kv_quantizer* table, const float* row, std::size_t count,
                          void* blocks) {
    self(table).encode({row, count}, static_cast<std::byte*>(blocks));
  }
  static void call_decode(const reprise_kv_quantizer* table, const void* blocks, std::size_t count,
                          float* row) {
    self(table).decode(static_cast<const std::byte*>(blocks), {row, count});
  }

  reprise_kv_quantizer table_;
};

}  // namespace reprise::sdk
