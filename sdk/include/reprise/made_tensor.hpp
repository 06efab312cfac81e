// Tensors that are not in the checkpoint as such: other views of those that are, or bytes in
// memory.
#pragma once

#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "tensor.hpp"

namespace reprise::sdk {

/// A tensor whose rows come from a function, which may throw, and which several threads may call.
class MadeTensor {
 public:
  using Reader = std::function<void(std::uint64_t first_row, std::uint64_t rows, std::byte* bytes)>;

  MadeTensor(std::string name, reprise_type type, std::vector<std::uint64_t> shape, Reader reader)
      : name_(std::move(name)),
        shape_(std::move(shape)),
        reader_(std::move(reader)),
        view_{sizeof view_,  name_.c_str(), type, static_cast<std::uint32_t>(shape_.size()),
              shape_.data(), this,          read} {}
  MadeTensor(const MadeTensor&) = delete;
  MadeTensor& operator=(const MadeTensor&) = delete;

  Tensor tensor() const { return Tensor(&view_); }

 private:
  static reprise_status read(const reprise_tensor* tensor, std::uint64_t first_row,
                             std::uint64_t row_count, void* destination, reprise_error* error) {
    return guarded(error, [&] {
      static_cast<const MadeTensor*>(tensor->context)
          ->reader_(first_row, row_count, static_cast<std::byte*>(destination));
    });
  }

  std::string name_;
  std::vector<std::uint64_t> shape_;
  Reader reader_;
  reprise_tensor view_;
};

/// The same values as a matrix with a row for each outermost index.
inline std::shared_ptr<const MadeTensor> flatten(const Tensor& whole) {
  const std::uint64_t each =
      whole.shape().size() < 2 ? 1 : whole.rows() / std::max<std::uint64_t>(whole.shape()[0], 1);
  return std::make_shared<MadeTensor>(
      whole.name() + " (flattened)", whole.get()->type,
      std::vector{whole.rows() / std::max<std::uint64_t>(each, 1), each * whole.columns()},
      [=](std::uint64_t first, std::uint64_t rows, std::byte* bytes) {
        whole.read(first * each, rows * each, bytes);
      });
}

/// Of each run of `stride` rows, the `count` that start at `offset`, as [runs, count, columns].
inline std::shared_ptr<const MadeTensor> slice_rows(const Tensor& whole, std::uint64_t stride,
                                                    std::uint64_t offset, std::uint64_t count) {
  if (count == 0 || offset + count > stride || whole.rows() % stride != 0) {
    throw Failure("tensor " + whole.name() + " does not fit the heads; convert the model again");
  }
  return std::make_shared<MadeTensor>(
      whole.name() + " (rows from " + std::to_string(offset) + ")", whole.get()->type,
      std::vector{whole.rows() / stride, count, whole.columns()},
      [=](std::uint64_t first, std::uint64_t rows, std::byte* bytes) {
        for (std::uint64_t row = first, some = 0; row < first + rows; row += some) {
          some = std::min(first + rows - row, count - row % count);
          whole.read(row / count * stride + offset + row % count, some,
                     bytes + (row - first) * whole.row_bytes());
        }
      });
}

/// A tensor [matrices, a, b] of floats as [matrices, b, a].
///
/// Each row takes a value from every row of its source, so a whole matrix is read at once. It is
/// held until all its rows have been asked for, or until another two have been read.
inline std::shared_ptr<const MadeTensor> transpose(const Tensor& whole) {
  if (whole.shape().size() != 3 || !whole.type().is_float()) {
    throw Failure("tensor " + whole.name() +
                  " must be matrices of F32, F16 or BF16; convert the model again");
  }
  struct Matrix {
    std::uint64_t index = UINT64_MAX;
    std::uint64_t rows_left = 0;
    std::vector<std::byte> bytes;
  };
  struct Held {
    std::mutex mutex;
    Matrix matrices[2];  ///< Threads meet at the border between two.
  };
  const std::uint64_t columns = whole.shape()[1];
  const std::uint64_t height = whole.shape()[2];
  const std::size_t size = whole.type().block_bytes;
  return std::make_shared<MadeTensor>(
      whole.name() + " (transposed)", whole.get()->type,
      std::vector{whole.shape()[0], height, columns},
      [=, held = std::make_shared<Held>()](std::uint64_t first, std::uint64_t rows,
                                           std::byte* bytes) {
        const std::lock_guard lock(held->mutex);
        for (std::uint64_t row = first; row < first + rows; ++row) {
          Matrix& matrix = held->matrices[row / height % 2];
          if (matrix.index != row / height) {
            matrix = {.bytes = std::vector<std::byte>(columns * height * size)};
            whole.read(row / height * columns, columns, matrix.bytes.data());
            matrix.index = row / height;
            matrix.rows_left = height;
          }
          for (std::uint64_t column = 0; column < columns; ++column, bytes += size)
            std::memcpy(bytes, &matrix.bytes[(column * height + row % height) * size], size);
          if (--matrix.rows_left == 0) matrix = {};
        }
      });
}

}  // namespace reprise::sdk
