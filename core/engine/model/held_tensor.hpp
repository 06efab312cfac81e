#pragma once

#include <reprise/tensor.h>

#include <string>

#include "core/lib/checkpoint/checkpoint.hpp"

namespace reprise {

/// A checkpoint's tensor as plugins see it: as it is stored, or quantized while it is read.
class HeldTensor {
 public:
  /// Raise this with any change to what quantizing gives, so that cached state is not mixed.
  static constexpr std::uint32_t kQuantizerRevision = 1;

  HeldTensor(std::string name, StoredTensor stored);
  HeldTensor(const HeldTensor&) = delete;
  HeldTensor& operator=(const HeldTensor&) = delete;

  const reprise_tensor* view() const { return &view_; }
  const StoredTensor& stored() const { return stored_; }
  std::uint64_t stored_bytes() const;

  /// From now on, gives Q8_0 or Q4_0; if it is stored as floats, in rows of whole blocks.
  void hold_as(reprise_type type);

 private:
  void read(std::uint64_t first_row, std::uint64_t row_count, void* destination) const;

  std::string name_;
  StoredTensor stored_;
  reprise_tensor view_;
};

}  // namespace reprise
