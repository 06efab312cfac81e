/* A model as a list of named ops: what a family declares and a backend runs.
 *
 * Every node gives one row of `width` floats for each token. The last node gives the logits.
 *
 * Each op is given as op(inputs; weights; attributes). Those in brackets are optional.
 *
 * embed(; table)            The table's row for the token.
 * matmul(x; matrix, [bias]) Each row of the matrix dotted with x, plus bias.
 * add(a, b)                 a + b
 * swiglu(gate, x)           gate * sigmoid(gate) * x
 * sigmoid_gate(gate, x)     sigmoid(gate) * x
 * custom(any)               Whatever `function` writes.
 * slice(x; ; stride, offset, count)
 *     Of each run of `stride` values, the `count` that start at `offset`.
 * rms_norm(x; gain; epsilon, [gain_offset])
 *     Each run of len(gain) values, over sqrt(mean square + epsilon), times (gain + gain_offset).
 * rope(x; ; head_size, frequencies, adjacent)
 *     In each head, pair i turns by position * frequencies[i]. With n frequencies the pair is
 *     (2i, 2i+1) if adjacent is 1, else (i, i+n).
 *
 * These keep a state: keys and values for every token, or a recurrent one that starts at zero.
 *
 * attention(q, k, v; ; head_size, scale)
 *     Causal softmax attention. Neighbouring query heads share one head of k and v.
 * convolution(x; filter)
 *     Recurrent. Channel c of the latest tokens dotted with the filter's row c, whose last tap is
 *     for this token; then y * sigmoid(y).
 * gated_delta(q, k, v, a, b; rates, bias; head_size, log_rates, interleaved)
 *     Recurrent. q and k have heads of head_size, each divided by sqrt(sum of squares + 1e-6), and
 * q also by sqrt(head_size). a, b, rates and bias have one value for each head of v. With r =
 * -exp(rates) if log_rates is 1, else rates, a value head's matrix S becomes S *= exp(r *
 * softplus(a + bias));  S += k * (sigmoid(b) * (v - S'k))' and its result is S'q. Value head h uses
 * key head h % key heads if interleaved is 1; else neighbouring ones share one.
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
