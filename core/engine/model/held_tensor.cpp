#include "core/engine/model/held_tensor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <reprise/quantize.hpp>
#include <reprise/tensor.hpp>

#include "core/lib/base/error.hpp"
#include "core/lib/checkpoint/tensor_rows.hpp"

namespace reprise {
namespace {

bool can_quantize(const sdk::TypeInfo& from, std::uint64_t columns, reprise_type to) {
  return from.is_float() && columns % sdk::find_type(to)->block_values == 0;
}

void quantize_rows(const sdk::Tensor& floats, reprise_type type, std::uint64_t first_row,
                   std::uint64_t row_count, std::byte* destination) {
  constexpr std::uint64_t kRowsAtOnce = 16;
  for (std::uint64_t row = 0; row < row_count; row += kRowsAtOnce) {
    const std::vector<float> values =
        floats.floats(first_row + row, std::min(kRowsAtOnce, row_count - row));
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      throw Error("tensor " + floats.name() +
                  " holds a value that is not finite; fetch the model again");
    }
    (type == REPRISE_Q8_0 ? sdk::encode_q8 : sdk::encode_q4)(
        values, destination + row * sdk::find_type(type)->bytes(floats.columns()));
  }
}

}  // namespace

HeldTensor::HeldTensor(std::string name, StoredTensor stored)
    : name_(std::move(name)), stored_(std::move(stored)) {
  view_ = {
      sizeof view_,
      name_.c_str(),
      row_type(stored_),
      static_cast<std::uint32_t>(stored_.shape.size()),
      stored_.shape.data(),
      this,
      [](const reprise_tensor* tensor, std::uint64_t first_row, std::uint64_t row_count,
         void* destination, reprise_error* error) {
        return sdk::guarded(error, [&] {
          static_cast<const HeldTensor*>(tensor->context)->read(first_row, row_count, destination);
        });
      }};
}

void HeldTensor::hold_as(reprise_type type) {
  if (can_quantize(*sdk::find_type(row_type(stored_)), sdk::Tensor(&view_).columns(), type)) {
    view_.type = type;
  }
}

void HeldTensor::report_to(const std::shared_ptr<ByteProgress>& progress) const {
  progress_.join(progress, sdk::Tensor(&view_).rows() * sdk::Tensor(&view_).row_bytes());
}

void HeldTensor::read(std::uint64_t first_row, std::uint64_t row_count, void* destination) const {
  const sdk::Tensor held(&view_);
  if (first_row > held.rows() || row_count > held.rows() - first_row) {
    throw Error("a plugin read beyond the end of tensor " + name_ + "; report it to its maker");
  }
  progress_.add(row_count * held.row_bytes());
  if (view_.type == row_type(stored_)) return read_rows(stored_, first_row, row_count, destination);
  const HeldTensor floats(name_, stored_);
  quantize_rows(sdk::Tensor(floats.view()), view_.type, first_row, row_count,
                static_cast<std::byte*>(destination));
}

std::shared_ptr<const sdk::MadeTensor> quantized(const sdk::Tensor& made, reprise_type type) {
  if (!can_quantize(made.type(), made.columns(), type)) return nullptr;
  return std::make_shared<sdk::MadeTensor>(
      fmt::format("{} as {}, revision {}", made.name(), sdk::find_type(type)->name,
                  HeldTensor::kQuantizerRevision),
      type, std::vector(made.shape().begin(), made.shape().end()),
      std::bind_front(quantize_rows, made, type));
}

}  // namespace reprise
