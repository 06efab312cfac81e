#pragma once

#include <cstddef>
#include <reprise/tensor.hpp>

#include "arithmetic.hpp"
#include "kernels/layout.hpp"

namespace reprise::cpu {

/// A matrix in the form of kernels/layout.hpp, in memory that another owns.
class Matrix {
 public:
  explicit Matrix(const sdk::Tensor& tensor, std::byte* zeroed_memory = nullptr)
      : type_(tensor.type().type),
        rows_(tensor.rows()),
        columns_(tensor.columns()),
        data_(zeroed_memory) {}

  reprise_type type() const { return type_; }
  std::size_t rows() const { return rows_; }
  std::size_t blocks() const { return divide_up(columns_, kBlockColumns); }
  std::size_t panels() const { return divide_up(rows_, kPanelRows); }
  std::size_t panel_bytes() const { return layout_of(type_).panel_bytes(blocks()); }
  std::size_t bytes() const { return round_up(panels() * panel_bytes(), kCacheLine); }
  std::byte* panel(std::size_t index) const { return data_ + index * panel_bytes(); }

  /// Some of the rows, from the start of a panel.
  Matrix part(std::size_t first_row, std::size_t rows) const {
    Matrix some = *this;
    some.rows_ = rows;
    some.data_ = panel(first_row / kPanelRows);
    return some;
  }

  /// Reads one panel's rows from the tensor. Different panels may be packed at once.
  void pack(const sdk::Tensor& tensor, std::size_t index) const;

  /// The reverse: writes one panel's rows as the tensor stored them, back to back. Only MXFP4's
  /// exponent 1, which the kernels take as zero, comes back as 0.
  void unpack(std::size_t index, std::byte* stored) const;
  std::size_t stored_row_bytes() const { return sdk::find_type(type_)->bytes(columns_); }

  /// One row as floats, so that an embedding table that is also the output head is held once.
  void decode_row(std::size_t row, float* values) const;

 private:
  reprise_type type_;
  std::size_t rows_;
  std::size_t columns_;
  std::byte* data_;
};

}  // namespace reprise::cpu
