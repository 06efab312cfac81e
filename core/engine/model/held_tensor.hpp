// The host's side of tensor.h. Weights are read by rows and never mapped: a backend packs them
// anyway, so a mapping would hold the model twice. They are quantized here, while they are read, so
// that every backend gets the same blocks and needs no quantizer.
#pragma once

#include <reprise/tensor.h>

#include <memory>
#include <reprise/made_tensor.hpp>
#include <string>

#include "core/lib/base/progress.hpp"
#include "core/lib/checkpoint/checkpoint.hpp"

namespace reprise {

/// A checkpoint's tensor as plugins see it: as read_rows gives it, or quantized while it is read.
class HeldTensor {
 public:
  /// Raise this with any change to what quantizing gives, so that cached state is not mixed.
  static constexpr std::uint32_t kQuantizerRevision = 1;

  HeldTensor(std::string name, StoredTensor stored);
  HeldTensor(const HeldTensor&) = delete;
  HeldTensor& operator=(const HeldTensor&) = delete;

  const reprise_tensor* view() const { return &view_; }
  const StoredTensor& stored() const { return stored_; }

  /// Makes the view give `type`, which is Q8_0 or Q4_0, from now on. It does nothing unless the
  /// tensor is stored as floats, of 8 bits or more, and its rows are whole blocks.
  void hold_as(reprise_type type);
  /// Adds what is read from now on to `progress` while that lives, up to the view's size.
  void report_to(const std::shared_ptr<ByteProgress>& progress) const;

 private:
  void read(std::uint64_t first_row, std::uint64_t row_count, void* destination) const;

  std::string name_;
  StoredTensor stored_;
  reprise_tensor view_;
  mutable ByteProgress::Share progress_;
};

/// Does for a tensor of a family's own making what `hold_as` does, or returns null if that would do
/// nothing. The tensor must outlive the result.
std::shared_ptr<const sdk::MadeTensor> quantized(const sdk::Tensor& made, reprise_type type);

}  // namespace reprise
