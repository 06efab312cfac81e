// A folder stores a quantized matrix as two tensors: its codes and its scales. These functions make
// one StoredTensor of each such pair. They throw Error if half of a pair is missing or does not
// fit.
#pragma once

#include "core/lib/checkpoint/file_checks.hpp"
#include "core/lib/checkpoint/quantization_config.hpp"

namespace reprise {

/// Makes NAME [..., rows, 32 n] of the bytes NAME_blocks [..., rows, n, 16] and NAME_scales
/// [..., rows, n].
void join_mxfp4_scales(TensorMap& tensors);

/// Gives each FP8 tensor NAME the floats NAME_scale_inv or NAME_scale, both of which multiply it.
/// The shards TABLE.shard_N.weight may share TABLE.weight_scale. There is one scale for the tensor,
/// or for each of its matrices, rows or blocks. The scales that an FP8 folder suggests for
/// activations, keys and values are dropped, since none of those is rounded to FP8 here.
void join_fp8_scales(TensorMap& tensors, const QuantizationConfig& config);

}  // namespace reprise
