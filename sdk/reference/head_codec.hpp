// How a backend uses a KV quantizer, in the simplest way. A fast one would not rotate rows back,
// but rotate queries and results.
#pragma once

#include <reprise/kv.h>

#include <cstddef>
#include <span>
#include <vector>

namespace reprise::check {

/// Turns the key or the value of one head into bytes, and back.
class HeadCodec {
 public:
  /// `quantizer` is a plain one, or null for f16. Throws sdk::Failure if its blocks do not fit.
  HeadCodec(const reprise_kv_quantizer* quantizer, std::size_t head_size);

  std::size_t head_size() const { return head_size_; }
  std::size_t bytes() const { return bytes_; }

  void encode(std::vector<float> head, std::byte* bytes) const;
  std::vector<float> decode(const std::byte* bytes) const;
  /// Takes a head between the model's axes and the quantizer's, in either direction.
  void rotate(std::span<float> head) const;

 private:
  const reprise_kv_quantizer* quantizer_;
  std::size_t head_size_;
  std::size_t bytes_;
};

}  // namespace reprise::check
