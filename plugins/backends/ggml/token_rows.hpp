// Tensors that each have a row for every token of one pool. Each has a buffer of its own, so that
// they can grow one at a time, with little memory to spare.
#pragma once

#include <reprise/graph.hpp>
#include <span>

#include "transfers.hpp"

namespace reprise::ggml {

struct RowRange {
  std::uint64_t first;
  std::uint64_t count;
};

class TokenRows {
 public:
  /// What one node keeps of each token.
  struct Part {
    sdk::Value node;
    Place place;
    ggml_type type;
    std::int64_t width;
    ggml_tensor* tensor = nullptr;  ///< Null until it is pretended, or has grown.
    std::unique_ptr<TensorSet> memory = {};
  };

  explicit TokenRows(const Device& device) : device_(device) {}

  void add(Part part) { parts_.push_back(std::move(part)); }
  const std::vector<Part>& parts() const { return parts_; }
  bool has(sdk::Value node) const;
  /// In the order in which they were added.
  std::vector<ggml_tensor*> of(sdk::Value node) const;
  std::uint64_t row_bytes(Place place) const;
  std::uint64_t rows() const { return rows_; }
  /// The most, in whole grains, that the card's kernels can address in one tensor.
  std::uint64_t most_rows() const;

  /// Enough for graphs over so many rows to be checked and measured.
  void pretend(std::uint64_t rows);
  /// Whether the card can address so many, and would still have room for what ggml takes by itself.
  bool can_grow(std::uint64_t rows) const;
  /// Keeps the rows, and adds zeros. False if the memory is refused. Either way the tensors may be
  /// others afterwards.
  bool grow(std::uint64_t rows);

  /// Returns where those rows' bytes lie: each tensor's in turn, as an export has them.
  Ranges bytes_of(std::span<const RowRange> ranges) const;

 private:
  bool can_address(std::uint64_t rows) const;
  bool resize(Part& part, std::uint64_t rows) const;

  const Device& device_;
  std::vector<Part> parts_;
  std::uint64_t rows_ = 0;
};

}  // namespace reprise::ggml
