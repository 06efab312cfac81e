// The constant tensors that each op needs on a device, and where their values come from.
#pragma once

#include <reprise/backend.hpp>

#include "api.hpp"

namespace reprise::ggml {

struct Operand {
  ggml_type type;
  std::int64_t columns;
  std::int64_t rows = 1;
  std::int64_t planes = 1;
  /// Matrices that are uploaded in their held type, one after the other. Or else:
  std::vector<sdk::Tensor> stored = {};
  std::function<std::vector<float>()> compute = {};

  std::uint64_t bytes() const { return ggml_row_size(type, columns) * rows * planes; }
};

/// Reads no weights, and throws for a type that ggml lacks. They are valid as long as the graph's
/// tensors. In order:
///
/// embed, indexed_matmul   the matrices
/// head_matmul             the matrices
/// matmul                  the matrix, [the bias]
/// rms_norm, layer_norm    [the gain with its offset, a row for each run], [the bias]
/// scale                   [the gain times the factor]
/// route                   [the bias]
/// indexed_rows            the table
/// resample                the table, transposed; the numbers of the grid's lines
/// rope                    one over each frequency; [the same for only each axis's pairs]
/// attention of any kind   [the sinks], [the Hadamard matrix]
/// convolution             the padded filter; or if it is dilated, a row for each tap
/// gated_delta             the rates, not as logarithms; the bias
std::vector<Operand> operands_of(const sdk::Graph& graph, sdk::Value index,
                                 const sdk::Limits& limits);

inline bool rotates(const reprise_kv_quantizer* kv) { return kv != nullptr && kv->rotate != 0; }

}  // namespace reprise::ggml
