#include "kv_format.hpp"

#include <cstring>

namespace reprise::cpu {

KvFormat::KvFormat(sdk::KvQuantizers quantizers, const Kernels& kernels, std::size_t head_size,
                   Keys keys, std::size_t block)
    : keys_(quantizers.keys, kernels, head_size),
      values_(keys == Keys::alone ? quantizers.keys : quantizers.values, kernels, head_size),
      kernels_(&kernels),
      head_size_(head_size),
      order_(keys),
      block_(block),
      layouts_{keys_.layout().value_or(KvLayout::f16), values_.layout().value_or(KvLayout::f16)} {
  if (is_foreign() || (quantizers.keys == nullptr && quantizers.values == nullptr))
    layouts_.keys = layouts_.values = is_transposed() ? KvLayout::words : KvLayout::f16;
}

void KvFormat::store(const float* key, const float* value, std::byte* head, std::size_t slot,
                     float* scratch) const {
  if (is_words()) return kernels_->store_token_as_words(key, value, head_size_, head, slot);
  if (!is_alone()) values_.encode(value, head + value_offset(slot), scratch);
  if (!is_transposed()) return keys_.encode(key, head + key_offset(slot), scratch);
  auto* encoded = reinterpret_cast<std::byte*>(scratch + head_size_);
  keys_.encode(key, encoded, scratch);
  for_each_key_field([&](std::size_t offset, std::size_t bytes) {
    std::memcpy(head + offset * kPoolPageTokens + slot * bytes, encoded + offset, bytes);
  });
}

void KvFormat::decode_head(const std::byte* head, std::size_t tokens, std::byte* words,
                           float* scratch) const {
  float* key = scratch;
  float* value = scratch + head_size_;
  for (std::size_t slot = 0; slot < tokens; ++slot) {
    keys_.decode(head + key_offset(slot), key);
    values_.decode(head + value_offset(slot), value);
    kernels_->store_token_as_words(key, value, head_size_, words, slot);
  }
}

}  // namespace reprise::cpu
