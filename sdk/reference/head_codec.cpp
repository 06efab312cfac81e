#include "head_codec.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <reprise/error.hpp>
#include <reprise/half.hpp>
#include <string>

namespace reprise::check {

HeadCodec::HeadCodec(const reprise_kv_quantizer* quantizer, std::size_t head_size)
    : quantizer_(quantizer), head_size_(head_size), bytes_(2 * head_size) {
  if (quantizer == nullptr) return;
  if (head_size % quantizer->block_values != 0) {
    throw sdk::Failure("the quantizer in use.kv takes blocks of " +
                           std::to_string(quantizer->block_values) + " values, and a head has " +
                           std::to_string(head_size),
                       REPRISE_UNSUPPORTED);
  }
  bytes_ = head_size / quantizer->block_values * quantizer->block_bytes;
}

void HeadCodec::encode(std::vector<float> head, std::byte* bytes) const {
  if (quantizer_ != nullptr) {
    rotate(head);
    return quantizer_->encode(quantizer_, head.data(), head_size_, bytes);
  }
  for (std::size_t i = 0; i < head_size_; ++i) {
    const std::uint16_t half = sdk::to_f16(std::clamp(head[i], -65504.0F, 65504.0F));
    std::memcpy(bytes + 2 * i, &half, sizeof half);
  }
}

std::vector<float> HeadCodec::decode(const std::byte* bytes) const {
  std::vector<float> head(head_size_);
  if (quantizer_ != nullptr) {
    quantizer_->decode(quantizer_, bytes, head_size_, head.data());
    rotate(head);
    return head;
  }
  for (std::size_t i = 0; i < head_size_; ++i) {
    std::uint16_t half = 0;
    std::memcpy(&half, bytes + 2 * i, sizeof half);
    head[i] = sdk::from_f16(half);
  }
  return head;
}

/// A Hadamard matrix over runs of the largest power of two that divides the head.
void HeadCodec::rotate(std::span<float> head) const {
  if (quantizer_ == nullptr || quantizer_->rotate == 0) return;
  const std::size_t run = std::size_t{1} << std::countr_zero(head_size_);
  for (float& value : head) value /= std::sqrt(static_cast<float>(run));
  for (std::size_t gap = 1; gap < run; gap *= 2) {
    for (std::size_t i = 0; i < head_size_; ++i) {
      if ((i & gap) != 0) continue;
      const float other = head[i + gap];
      head[i + gap] = head[i] - other;
      head[i] += other;
    }
  }
}

}  // namespace reprise::check
