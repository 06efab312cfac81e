/* A model as a list of named ops: what a family declares and a backend runs.
 *
 * Every node gives one row of `width` floats for each token. The last node gives the logits.
 *
 *  op         inputs    weights            attributes, and the result
 *  embed      -         table              The table's row for the token.
 *  rms_norm   x         gain               epsilon. Each run of len(gain) values, divided by
 *                                          sqrt(mean square + epsilon), times gain.
 *  matmul     x         matrix [, bias]    Each row of the matrix dotted with x, plus bias.
 *  rope       x         -                  head_size, frequencies, adjacent. In each head, pair i
 *                                          turns by position * frequencies[i]. With n frequencies
 *                                          it is (2i, 2i+1) if adjacent is 1, else (i, i+n).
 *  attention  q, k, v   -                  head_size, scale. Causal softmax attention; consecutive
 *                                          query heads share one head of k and v. Its state is
 *                                          the k and v of every token of the sequence.
 *  slice      x         -                  stride, offset, count. Of each run of `stride` values,
 *                                          the `count` that start at `offset`.
 *  add        a, b      -                  a + b
 *  swiglu     gate, up  -                  gate * sigmoid(gate) * up
 *  custom     any       -                  Whatever `function` writes.
 *
 * Later releases add ops and attributes, so a backend refuses any that it does not know.
 */
#ifndef REPRISE_GRAPH_H
#define REPRISE_GRAPH_H

#include "tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A number is a list of one. */
typedef struct reprise_attribute {
  size_t size;
  const char* name;
  const double* values;
  size_t count;
} reprise_attribute;

/* Any thread, also several at once. Computes one token's row from the same token's input rows. */
typedef void (*reprise_row_function)(void* context, const float* const* inputs, float* output);

typedef struct reprise_node {
  size_t size;
  const char* op;
  uint32_t width;
  int32_t layer;          /* -1 outside the layers */
  const uint32_t* inputs; /* indexes of earlier nodes */
  size_t input_count;
  const reprise_tensor* const* weights;
  size_t weight_count;
  const reprise_attribute* const* attributes;
  size_t attribute_count;
  reprise_row_function function; /* "custom" only; valid, with its context, as long as the graph */
  void* function_context;
} reprise_node;

typedef struct reprise_graph {
  size_t size;
  const reprise_node* const* nodes;
  size_t node_count;
  uint32_t trained_context; /* in tokens */
  void* context;            /* the family's own */
} reprise_graph;

#ifdef __cplusplus
}
#endif
#endif
