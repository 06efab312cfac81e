#include "token_rows.hpp"

#include <algorithm>

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

/// No step runs if ggml cannot get its temporaries, or room to record a graph. The plan
/// leaves more than this, but other programs may have taken some since.
constexpr std::uint64_t kLeastFreeBytes = 256 << 20;

std::unique_ptr<TensorSet> set_of_one(const Device& device, Place place) {
  return std::make_unique<TensorSet>(device, place, 1, GGML_BACKEND_BUFFER_USAGE_ANY);
}

}  // namespace

bool TokenRows::has(sdk::Value node) const {
  return std::ranges::find(parts_, node, &Part::node) != parts_.end();
}

std::vector<ggml_tensor*> TokenRows::of(sdk::Value node) const {
  std::vector<ggml_tensor*> tensors;
  for (const Part& part : parts_) {
    if (part.node == node) tensors.push_back(part.tensor);
  }
  return tensors;
}

std::uint64_t TokenRows::row_bytes(Place place) const {
  std::uint64_t bytes = 0;
  for (const Part& part : parts_) {
    if (part.place == place) bytes += ggml_row_size(part.type, part.width);
  }
  return bytes;
}

bool TokenRows::can_address(std::uint64_t rows) const {
  const Owned<ggml_context> context = make_context(4 * parts_.size());
  const auto tensor = [&](ggml_type type, std::int64_t width, std::uint64_t count) {
    return ggml_new_tensor_2d(context.get(), type, width, static_cast<std::int64_t>(count));
  };
  return std::ranges::all_of(parts_, [&](const Part& part) {
    return part.place == kHost ||
           device_.runs(ggml_set_rows(context.get(), tensor(part.type, part.width, rows),
                                      tensor(GGML_TYPE_F32, part.width, 1),
                                      tensor(GGML_TYPE_I64, 1, 1)));
  });
}

std::uint64_t TokenRows::most_rows() const {
  std::uint64_t rows = 0;
  for (std::uint64_t more = 1 << 30; more >= kGrain; more /= 2) {
    if (can_address(rows + more)) rows += more;
  }
  return rows;
}

void TokenRows::pretend(std::uint64_t rows) {
  for (Part& part : parts_) {
    part.memory = set_of_one(device_, part.place);
    part.tensor = part.memory->declare(part.type, part.width, rows);
    part.memory->pretend();
  }
  rows_ = rows;
}

bool TokenRows::can_grow(std::uint64_t rows) const {
  const std::uint64_t more = (rows - rows_) * row_bytes(kDevice);
  const std::uint64_t least = std::min(kLeastFreeBytes, device_.card().free_bytes / 16);
  return more == 0 || (can_address(rows) && more + least <= device_.free_bytes_now());
}

bool TokenRows::grow(std::uint64_t rows) {
  for (std::size_t done = 0; done < parts_.size(); ++done) {
    if (resize(parts_[done], rows)) continue;
    // The card is short of memory, so it gets back what it can. A longer tensor does no harm.
    while (done-- > 0) resize(parts_[done], rows_);
    return false;
  }
  rows_ = rows;
  return true;
}

bool TokenRows::resize(Part& part, std::uint64_t rows) const {
  std::unique_ptr<TensorSet> memory = set_of_one(device_, part.place);
  ggml_tensor* tensor = memory->declare(part.type, part.width, rows);
  if (!memory->try_allocate()) return false;
  if (rows_ > 0) {
    const Owned<ggml_context> context = make_context(2);
    const auto kept = [&](ggml_tensor* all) {
      ggml_tensor* view = ggml_view_2d(context.get(), all, all->ne[0], rows_, all->nb[1], 0);
      ggml_backend_view_init(view);
      return view;
    };
    ggml_backend_tensor_copy(kept(part.tensor), kept(tensor));
  }
  part.tensor = tensor;
  part.memory = std::move(memory);
  return true;
}

Ranges TokenRows::bytes_of(std::span<const RowRange> ranges) const {
  Ranges bytes;
  for (const Part& part : parts_) {
    for (const RowRange& range : ranges) {
      const std::size_t row = part.tensor->nb[1];
      bytes.push_back({part.tensor, range.first * row, range.count * row});
    }
  }
  return bytes;
}

}  // namespace reprise::ggml
