/* A model as a list of named ops: what a family declares and a backend runs.
 *
 * Every node gives one row of `width` floats for each token. The last node gives the logits, or
 * whatever else the graph is for; one that serves only taps is loaded with no outputs.
 *
 * Each op is given as op(inputs; weights; attributes). Those in brackets are optional.
 *
 * embed(; table)            The table's row for the token.
 * input()                   The feed's row for the token. A graph has one at most.
 * matmul(x; matrix, [bias]) Each row of the matrix dotted with x, plus bias.
 * add(a, b)                 a + b
 * concat(a, b)              a, then b
 * swiglu(gate, x)           gate * sigmoid(gate) * x
 * sigmoid_gate(gate, x)     sigmoid(gate) * x. The gate may be one value.
 * gelu(x; ; tanh)           GELU; its approximation by tanh if that is 1.
 * custom(any)               Whatever `function` writes.
 * slice(x; ; stride, offset, count)
 *     Of each run of `stride` values, the `count` that start at `offset`.
 * rms_norm(x; gain; epsilon, [gain_offset])
 *     Each run of len(gain) values, over sqrt(mean square + epsilon), times (gain + gain_offset).
 * layer_norm(x; gain, bias; epsilon)
 *     (x - mean) / sqrt(variance + epsilon) * gain + bias
 * resample(point; table)
 *     The table's rows are a square grid, line by line. Its bilinear value at (down, across), which
 *     run from 0 to 1 between the corners.
 * rope(x; ; head_size, frequencies, adjacent, [axes], [gain])
 *     In each head, pair i rotates by position * frequencies[i]. With n frequencies the pair is
 *     (2i, 2i+1) if adjacent is 1, else (i, i+n). Its position is on axis axes[i], or 0. Pairs that
 *     rotate are multiplied by gain.
 *
 * A mixture of experts:
 *
 * route(scores; ; count, normalize)
 *     The ids of the `count` highest scores, the highest first and of equal ones the lowest id;
 *     then their shares of the softmax: of the chosen scores if normalize is 1, else of all.
 * indexed_matmul(x, route; matrices...)
 *     For each chosen expert in turn, its matrix times x; or times its own run of x, if x has one
 *     for each. The weights are one tensor [experts, rows, columns], or a matrix for each expert.
 * mix(x, route)
 *     The sum of the chosen experts' runs of x, each times its share.
 *
 * These look across a feed, which must be the whole of its sequence:
 *
 * mutual_attention(q, k, v; ; head_size, scale)
 *     As attention, but each token sees all.
 * join(x; ; count)
 *     Each `count` neighbouring rows as one. A feed's n tokens give n / count such rows, which
 *     stand at its last tokens; only those may be asked for, from this node and all after it.
 *
 * These keep a state: keys and values for every token, or a recurrent one that starts at zero.
 *
 * attention(q, k, v; ; head_size, scale)
 *     Causal softmax attention. Neighbouring query heads share one head of k and v.
 * convolution(x; filter)
 *     Recurrent. Channel c of the latest tokens dotted with the filter's row c, whose last tap is
 *     for this token; then y * sigmoid(y).
 * gated_delta(q, k, v, a, b; rates, bias; head_size, log_rates, interleaved)
 *     Recurrent. q and k have heads of head_size, each divided by sqrt(sum of squares + 1e-6),
 *     and q also by sqrt(head_size). a, b, rates and bias have one value for each head of v. With
 *     r = -exp(rates) if log_rates is 1, else rates, a value head's matrix S becomes
 *         S *= exp(r * softplus(a + bias));  S += k * (sigmoid(b) * (v - S'k))'
 *     and its result is S'q. Value head h uses key head h % key heads if interleaved is 1; else
 *     neighbouring ones share one.
 *
 * Later releases add ops and attributes, so a backend refuses any that it does not know.
 */
#ifndef REPRISE_GRAPH_H
#define REPRISE_GRAPH_H

#include "tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A position has a value for each of time, height and width. */
enum { REPRISE_AXES = 3 };

/* Names of nodes that a host may tap. */
#define REPRISE_TAP_HIDDEN "hidden"   /* what the output head takes */
#define REPRISE_TAP_QUERIES "queries" /* in each attention layer, before rope */
#define REPRISE_TAP_KEYS "keys"

/* An attribute of a graph, which is 0 if it is absent. A family raises it when a graph's results
 * change though its nodes and the checkpoint do not: that is, when the code behind a custom op or
 * behind a tensor of its own making changes. Cached state of another revision is then not used. A
 * family from plugins.path need not, since the cache's keys cover its binary and its options. */
#define REPRISE_GRAPH_REVISION "revision"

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
  const char* name; /* NULL, or a name that no other node of its layer has */
} reprise_node;

typedef struct reprise_graph {
  size_t size;
  const reprise_node* const* nodes;
  size_t node_count;
  uint32_t trained_context;                   /* in tokens */
  void* context;                              /* the family's own */
  const reprise_attribute* const* attributes; /* what the host must know to feed it */
  size_t attribute_count;
  /* NULL, or how the names of tensors that belong to other parts start, ended by NULL. */
  const char* const* other_parts;
  /* For a vision part: NULL, or the name of the plugin that feeds it. See image_processor.h. */
  const char* image_processor;
} reprise_graph;

#ifdef __cplusplus
}
#endif
#endif
