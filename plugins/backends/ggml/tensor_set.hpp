// Tensors that outlast a step.
#pragma once

#include <set>

#include "device.hpp"

namespace reprise::ggml {

/// Most of Vulkan's kernels cannot start at an offset that the driver does not allow.
inline constexpr std::size_t kAlignment = 256;

/// For descriptions of tensors, without their data.
Owned<ggml_context> make_context(std::size_t tensors, std::size_t more_bytes = 0);

/// Tensors that share a buffer. Declare them all; then allocate, or pretend to.
class TensorSet {
 public:
  TensorSet(const Device& device, Place place, std::size_t most, ggml_backend_buffer_usage usage);

  ggml_tensor* declare(ggml_type type, std::int64_t columns, std::int64_t rows = 1,
                       std::int64_t planes = 1);
  bool has(const ggml_tensor* tensor) const { return tensors_.contains(tensor); }
  /// What `allocate` would take.
  std::uint64_t bytes() const;
  void allocate();
  /// As `allocate`, but it answers false where that throws.
  bool try_allocate();
  /// Enough for graphs over them to be checked and measured.
  void pretend();

 private:
  const Device* device_;
  Place place_;
  ggml_backend_buffer_usage usage_;
  Owned<ggml_context> context_;
  std::set<const ggml_tensor*> tensors_;
  Owned<ggml_backend_buffer> buffer_;
};

/// Says what to lower.
[[noreturn]] void out_of_memory(const Device& device, Place place);

}  // namespace reprise::ggml
