#include "row_format.hpp"

#include <algorithm>
#include <reprise/error.hpp>
#include <reprise/half.hpp>

#include "kernels/input_blocks.hpp"

namespace reprise::cpu {

RowFormat::RowFormat(const reprise_kv_quantizer* quantizer, const Kernels& kernels,
                     std::size_t head_size)
    : quantizer_(quantizer), kernels_(&kernels), head_size_(head_size), bytes_(2 * head_size) {
  if (quantizer == nullptr) {
    layout_ = KvLayout::f16;
    return;
  }
  if (quantizer->block_values == 0 || head_size % quantizer->block_values != 0) {
    throw sdk::Failure("the quantizer in use.kv takes blocks of " +
                           std::to_string(quantizer->block_values) + " values, and a head has " +
                           std::to_string(head_size),
                       REPRISE_UNSUPPORTED);
  }
  bytes_ = head_size / quantizer->block_values * quantizer->block_bytes;
  const auto is = [&](std::string_view name, KvLayout layout) {
    return name == quantizer->layout && quantizer->block_values == kBlockColumns &&
           quantizer->block_bytes == kv_row_bytes(layout, kBlockColumns);
  };
  if (is(REPRISE_KV_LAYOUT_Q8_0, KvLayout::q8)) layout_ = KvLayout::q8;
  if (is(REPRISE_KV_LAYOUT_Q4_0, KvLayout::q4)) layout_ = KvLayout::q4;
}

void RowFormat::encode(const float* row, std::byte* encoded, float* scratch) const {
  if (quantizer_ == nullptr) {
    return kernels_->to_halves(row, head_size_, reinterpret_cast<std::uint16_t*>(encoded));
  }
  std::copy_n(row, head_size_, scratch);
  rotate(scratch, head_size_);
  quantizer_->encode(quantizer_, scratch, head_size_, encoded);
}

void RowFormat::decode(const std::byte* encoded, float* row) const {
  if (quantizer_ != nullptr) return quantizer_->decode(quantizer_, encoded, head_size_, row);
  for (std::size_t i = 0; i < head_size_; ++i)
    row[i] = sdk::from_f16(load<std::uint16_t>(encoded + 2 * i));
}

void RowFormat::decode_to_halves(const std::byte* encoded, std::byte* halves,
                                 float* scratch) const {
  decode(encoded, scratch);
  kernels_->to_halves(scratch, head_size_, reinterpret_cast<std::uint16_t*>(halves));
}

}  // namespace reprise::cpu
