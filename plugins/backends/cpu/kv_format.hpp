#pragma once

#include <cstddef>
#include <reprise/kv_rows.hpp>

#include "kernels/word_page.hpp"
#include "row_format.hpp"

namespace reprise::cpu {

/// How one head's keys and values lie in a page: all the keys, then all the values. Values are
/// encoded rows, one after another; but a transposed head with no quantizer at all is a WordPage.
class KvFormat {
 public:
  enum class Keys {
    /// An encoded row is cut into fields, and the same field of all the page's tokens lies
    /// together.
    transposed,
    rows,   ///< As the values are.
    alone,  ///< As rows, and there are no values.
  };

  /// Throws for a quantizer whose blocks do not fit the head. Keys that are alone may have one row
  /// for each `block` tokens, which each of those overwrites.
  KvFormat(sdk::KvQuantizers quantizers, const Kernels& kernels, std::size_t head_size,
           Keys keys = Keys::transposed, std::size_t block = 1);

  /// A key that is alone is both.
  const RowFormat& keys() const { return keys_; }
  const RowFormat& values() const { return values_; }

  std::size_t head_size() const { return head_size_; }
  std::size_t block() const { return block_; }
  std::size_t head_bytes() const {
    return kPoolPageTokens / block_ * (keys_.bytes() + (is_alone() ? 0 : values_.bytes()));
  }
  bool is_transposed() const { return order_ == Keys::transposed; }
  /// Where a token's key row starts in a head, where the values do, and where its value row does.
  std::size_t key_offset(std::size_t slot) const { return slot / block_ * keys_.bytes(); }
  std::size_t values_offset() const { return is_alone() ? 0 : kPoolPageTokens * keys_.bytes(); }
  std::size_t value_offset(std::size_t slot) const {
    return values_offset() + slot / block_ * values_.bytes();
  }
  /// The kernels cannot read its keys or its values, so attention first decodes both.
  bool is_foreign() const { return !keys_.layout() || !values_.layout(); }
  /// What the kernels are given.
  KvLayouts layouts() const { return layouts_; }

  /// Stores one token. `scratch` has scratch_floats() of room.
  void store(const float* key, const float* value, std::byte* head, std::size_t slot,
             float* scratch) const;
  /// Writes a foreign head's first `tokens` as a WordPage. `scratch` is as for `store`.
  void decode_head(const std::byte* head, std::size_t tokens, std::byte* words,
                   float* scratch) const;
  std::size_t scratch_floats() const { return 3 * head_size_ + keys_.bytes() / sizeof(float) + 1; }

  /// Calls visit(offset, bytes) for each piece of a head that `count` tokens from `slot` on have.
  template <class Visit>
  void for_each_piece(std::size_t slot, std::size_t count, Visit visit) const {
    if (count == kPoolPageTokens) return visit(std::size_t{0}, head_bytes());
    if (is_words()) return WordPage{head_size_}.for_each_piece(slot, slot + count, visit);
    const auto visit_field = [&](std::size_t offset, std::size_t bytes) {
      visit(offset * kPoolPageTokens + slot * bytes, count * bytes);
    };
    for_each_key_field(visit_field);
    if (!is_alone()) visit_field(keys_.bytes(), values_.bytes());
  }

 private:
  bool is_alone() const { return order_ == Keys::alone; }
  bool is_words() const { return layouts_.keys == KvLayout::words && !is_foreign(); }

  /// Calls visit(offset, bytes) for each field of an encoded key. That field of the token in `slot`
  /// is at offset * kPoolPageTokens + slot * bytes.
  template <class Visit>
  void for_each_key_field(Visit visit) const {
    if (is_foreign() || !is_transposed()) return visit(std::size_t{0}, keys_.bytes() / block_);
    keys_.for_each_field(visit);
  }

  RowFormat keys_;
  RowFormat values_;
  const Kernels* kernels_;
  std::size_t head_size_;
  Keys order_;
  std::size_t block_;
  KvLayouts layouts_;
};

}  // namespace reprise::cpu
