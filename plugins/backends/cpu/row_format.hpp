#pragma once

#include <reprise/kv.h>

#include <cstddef>
#include <optional>

#include "kernels/kernels.hpp"

namespace reprise::cpu {

/// How the key of one head, or its value, is encoded as a row of bytes.
class RowFormat {
 public:
  /// `quantizer` is a plain one, or null for f16. Throws if its blocks do not fit the head.
  RowFormat(const reprise_kv_quantizer* quantizer, const Kernels& kernels, std::size_t head_size);

  std::size_t bytes() const { return bytes_; }
  /// Empty if the kernels cannot read it.
  std::optional<KvLayout> layout() const { return layout_; }

  /// `scratch` has room for a head.
  void encode(const float* row, std::byte* encoded, float* scratch) const;
  /// These two leave a row on the stored axes.
  void decode(const std::byte* encoded, float* row) const;
  void decode_to_halves(const std::byte* encoded, std::byte* halves, float* scratch) const;

  /// A head is rotated in runs of so many values.
  std::size_t rotated_run() const {
    return quantizer_ != nullptr && quantizer_->rotate != 0 ? head_size_ & (~head_size_ + 1) : 1;
  }
  /// Takes whole runs of a head between the model's axes and the stored ones, in either direction.
  void rotate(float* head, std::size_t count) const {
    for (std::size_t run = rotated_run(), i = 0; run > 1 && i < count; i += run)
      kernels_->hadamard(head + i, run);
  }

  /// Calls visit(offset, bytes) for each scale and each byte of codes, or for each f16. The kernels
  /// can read its layout.
  template <class Visit>
  void for_each_field(Visit visit) const {
    const std::size_t unit = quantizer_ != nullptr ? quantizer_->block_bytes : 2;
    for (std::size_t start = 0; start < bytes_; start += unit) {
      visit(start, std::size_t{2});
      for (std::size_t code = 2; code < unit; ++code) visit(start + code, std::size_t{1});
    }
  }

 private:
  const reprise_kv_quantizer* quantizer_;
  const Kernels* kernels_;
  std::size_t head_size_;
  std::size_t bytes_;
  std::optional<KvLayout> layout_;
};

}  // namespace reprise::cpu
