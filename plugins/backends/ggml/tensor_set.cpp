#include "tensor_set.hpp"

#include <reprise/error.hpp>

namespace reprise::ggml {

Owned<ggml_context> make_context(std::size_t tensors, std::size_t more_bytes) {
  return Owned<ggml_context>(
      ggml_init({(tensors + 1) * ggml_tensor_overhead() + more_bytes, nullptr, true}));
}

TensorSet::TensorSet(const Device& device, Place place, std::size_t most,
                     ggml_backend_buffer_usage usage)
    : device_(&device), place_(place), usage_(usage), context_(make_context(most)) {}

ggml_tensor* TensorSet::declare(ggml_type type, std::int64_t columns, std::int64_t rows,
                                std::int64_t planes) {
  ggml_tensor* tensor = ggml_new_tensor_3d(context_.get(), type, columns, rows, planes);
  tensors_.insert(tensor);
  return tensor;
}

std::uint64_t TensorSet::bytes() const {
  return ggml_backend_alloc_ctx_tensors_from_buft_size(context_.get(), device_->memory(place_));
}

void TensorSet::allocate() {
  if (!try_allocate()) out_of_memory(*device_, place_);
}

bool TensorSet::try_allocate() {
  if (bytes() == 0) return true;
  buffer_.reset(ggml_backend_alloc_ctx_tensors_from_buft(context_.get(), device_->memory(place_)));
  if (!buffer_) return false;
  ggml_backend_buffer_set_usage(buffer_.get(), usage_);
  // Attention reads whole grains, and no mask hides a NaN in the rows that are not yet written.
  if (usage_ != GGML_BACKEND_BUFFER_USAGE_WEIGHTS) ggml_backend_buffer_clear(buffer_.get(), 0);
  return true;
}

void TensorSet::pretend() {
  buffer_.reset(ggml_backend_buft_alloc_buffer(device_->memory(place_), 0));
  ggml_backend_buffer_set_usage(buffer_.get(), usage_);
  for (ggml_tensor* tensor = ggml_get_first_tensor(context_.get()); tensor != nullptr;
       tensor = ggml_get_next_tensor(context_.get(), tensor)) {
    tensor->buffer = buffer_.get();
  }
}

void out_of_memory(const Device& device, Place place) {
  if (place == kHost) throw sdk::Failure("the host is out of memory; lower memory.limit");
  throw sdk::Failure(device.card().name + " is out of memory; close what else uses it, or lower " +
                         device.key("memory"),
                     REPRISE_FULL);
}

}  // namespace reprise::ggml
