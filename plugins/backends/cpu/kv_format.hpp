#pragma once

#include <reprise/kv.h>

#include <cstddef>
#include <string>

#include "kernels/kernels.hpp"

namespace reprise::cpu {

/// How one head's keys and values lie in a page: all the keys, then as many bytes of values.
///
/// Values are encoded rows, one after another. Keys are transposed: an encoded row is cut into
/// fields, and the same field of all the page's tokens lies together.
class KvFormat {
 public:
  /// Null is f16. Throws for a quantizer whose blocks do not fit the head.
  KvFormat(const reprise_kv_quantizer* quantizer, const Kernels& kernels, std::size_t head_size);

  std::size_t row_bytes() const { return row_bytes_; }
  std::size_t head_bytes() const { return 2 * kPoolPageTokens * row_bytes_; }
  /// The kernels cannot read it, so attention first passes it through `decode_head`.
  bool is_foreign() const { return foreign_; }
  /// What the kernels are given.
  KvLayout layout() const { return layout_; }

  /// Stores one token. `scratch` has scratch_floats() of room.
  void store(const float* key, const float* value, std::byte* head, std::size_t slot,
             float* scratch) const;
  /// Writes a foreign head's first `tokens` as a head in f16. `scratch` is as for `store`.
  void decode_head(const std::byte* head, std::size_t tokens, std::byte* halves,
                   float* scratch) const;
  std::size_t scratch_floats() const { return 3 * head_size_ + row_bytes_ / sizeof(float) + 1; }

  /// Takes a head between the model's axes and the stored ones, in either direction.
  void rotate(float* head) const {
    if (quantizer_ != nullptr && quantizer_->rotate != 0) kernels_->hadamard(head, head_size_);
  }

  /// Calls visit(offset, bytes) for each field of a key's row. In a head, that field of the token
  /// in `slot` is at offset * kPoolPageTokens + slot * bytes.
  template <class Visit>
  void for_each_field(Visit visit) const {
    if (foreign_) return visit(std::size_t{0}, row_bytes_);
    const std::size_t block = layout_ == KvLayout::f16 ? 2 : quantizer_->block_bytes;
    for (std::size_t start = 0; start < row_bytes_; start += block) {
      visit(start, std::size_t{2});
      for (std::size_t code = 2; code < block; ++code) visit(start + code, std::size_t{1});
    }
  }

 private:
  void encode(const float* row, std::byte* encoded, float* scratch) const;

  const reprise_kv_quantizer* quantizer_;
  const Kernels* kernels_;
  std::size_t head_size_;
  std::size_t row_bytes_;
  KvLayout layout_ = KvLayout::f16;
  bool foreign_ = false;
};

}  // namespace reprise::cpu
