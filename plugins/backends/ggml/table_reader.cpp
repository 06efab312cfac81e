#include "table_reader.hpp"

#include "weight_types.hpp"

namespace reprise::ggml {

TableReader::TableReader(const sdk::Node& node) : table_(node) { held_type(table_.table()); }

/// The threads share the heads too, since each may wait for the disk.
void TableReader::run(ggml_tensor* result, int thread, int threads, void* context) {
  auto& self = *static_cast<TableReader*>(context);
  const ggml_tensor* ids = result->src[0];
  const std::size_t heads = self.table_.heads();
  const std::size_t columns = result->ne[0] / heads;
  for (std::size_t index = thread; index < heads * result->ne[1]; index += threads) {
    self.read(static_cast<const float*>(ids->data) + index / heads * ids->ne[0], index % heads,
              {static_cast<float*>(result->data) + index * columns, columns});
  }
}

void TableReader::read(const float* ids, std::size_t head, std::span<float> row) {
  try {
    Bytes stored(table_.table().row_bytes());
    table_.read(ids, head, stored.data());
    decode(table_.table(), std::move(stored), row);
  } catch (...) {
    std::ranges::fill(row, 0.0F);
    const std::lock_guard lock(mutex_);
    failure_ = std::current_exception();
  }
}

}  // namespace reprise::ggml
