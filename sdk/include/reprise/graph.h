/* A model as a list of named ops: what a family declares and a backend runs.
 *
 * Every node gives one row of `width` floats for each token. The last node gives the logits, or
 * whatever else the graph is for; one that serves only taps is loaded with no outputs.
 *
 * Each op is given as op(inputs; weights; attributes). Those in brackets are optional.
 *
 * embed(; table)            The table's row for the token.
 * input()                   The feed's row for the token. A graph has one at most.
 * token(; ; stand_in)       1 + the token's id; or 1 + stand_in, if the feed gives its embedding.
 * position()                The token's position on each axis.
 * matmul(x; matrix, [bias]) Each row of the matrix dotted with x, plus bias.
 * head_matmul(x; matrices)  Of a tensor [heads, rows, columns], each matrix times its run of x.
 * add(a, b)                 a + b
 * mul(a, b)                 a * b. If a is narrower, each of its values multiplies one run of b.
 * dot(a, b; ; run)          The dot product of each `run` values.
 * repeat(x; ; count)        x, so many times over.
 * mean(x; ; count)          The mean of the `count` equal runs that x is made of.
 * concat(a, b; ; [runs])    a, then b. If they are made of several runs, a run of each in turn.
 * sigmoid(x)                1 / (1 + exp(-x))
 * tanh(x; ; cap)            cap * tanh(x / cap)
 * signed_root(x; ; least)   sign(x) * sqrt(max(|x|, least))
 * clamp(x; ; [low], [high]) x, kept within those.
 * swiglu(gate, x)           gate * sigmoid(gate) * x
 * sigmoid_gate(gate, x)     sigmoid(gate) * x. The gate may be one value.
 * gelu(x; ; tanh)           GELU; its approximation by tanh if that is 1.
 * custom(any)               Whatever `function` writes.
 * scale(x; [gain]; [factor], [offset])
 *     x * factor * gain + offset. The gain is one value, or as many as x has.
 * scale_by_position(x; ; slope, period)
 *     x * (1 + slope * ln(1 + floor(position / period))), by the position on axis 0.
 * slice(x; ; stride, offset, count)
 *     Of each run of `stride` values, the `count` that start at `offset`.
 * rms_norm(x; [gain]; epsilon, [gain_offset], [run])
 *     Each run of values, over sqrt(mean square + epsilon), times (gain + gain_offset). Without
 *     `run`, runs are as long as the gain. With it, the gain is absent or as long as x.
 * layer_norm(x; gain, bias; epsilon)
 *     (x - mean) / sqrt(variance + epsilon) * gain + bias
 * lookup(x; table)
 *     The row of a table of floats whose number is x's first value, rounded down and kept within
 *     the table.
 * resample(point; table)
 *     The table's rows are a square grid, line by line. Its bilinear value at (down, across), which
 *     run from 0 to 1 between the corners.
 * rope(x, [position]; ; head_size, frequencies, adjacent, [axes], [gain], [placed])
 *     In each head, pair i rotates by position * frequencies[i]. With n frequencies the pair is
 *     (2i, 2i+1) if adjacent is 1, else (i, i+n). Its position is on axis axes[i], or 0. Pairs that
 *     rotate are multiplied by gain. If placed is 1, the position is the second input.
 * ngram_embed(ids; tables...; multipliers, lengths, moduli, offsets, end)
 *     A row for each head h, from tables whose rows are numbered through. ngrams.hpp says which.
 *     `ids` are the latest values of a token node, the oldest first. A backend leaves the tables
 *     where they are, and reads only the rows that it needs.
 *
 * A mixture of experts:
 *
 * route(scores; [bias]; count, normalize, [sigmoid])
 *     The ids of the `count` highest scores, the highest first and of equal ones the lowest id;
 *     then their shares of the softmax: of the chosen scores if normalize is 1, else of all. If
 *     sigmoid is 1, the highest of sigmoid(score) + bias are chosen. Their shares are their
 *     sigmoids, over the sum of those if normalize is 1. A bias needs that.
 * indexed_matmul(x, route; matrices...)
 *     For each chosen expert in turn, its matrix times x; or times its own run of x, if x has one
 *     for each. The weights are one tensor [experts, rows, columns], or a matrix for each expert.
 * indexed_rows(route; table)
 *     For each chosen expert in turn, its row of [experts, columns], or its value of [experts].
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
 * These keep something of every token:
 *
 * attention(q, k, v; [sinks]; head_size, scale, [window], [sinks], [lookahead])
 *     Causal softmax attention. Neighbouring query heads share one head of k and v. With a window,
 *     a token sees no token that is `window` or more before it. If sinks is 1, each query head's
 *     softmax has one more score, its weight, which has no value. If lookahead is 1, a token also
 *     sees those after it that its feed says. Nodes with the same k and v may keep them once.
 * latent_attention(q, k; ; head_size, value_size, scale)
 *     As attention, but a key head's first `value_size` values are also its value head.
 * select(q, k; ; block, count)
 *     A sequence's tokens form blocks, and a block's key is k at its last token. It scores the sum,
 *     over the heads of q, of max(0, head . key). Gives the numbers of the `count` highest of the
 *     blocks that end by this token, of equal ones the earliest, in rising order; then -1s.
 * sparse_attention(q, k, v, select; ; head_size, scale)
 *     As attention, but a token sees only the selected blocks, and the unfinished one.
 *
 * These have a recurrent state, which starts at zero:
 *
 * recent(x; ; count)
 *     The rows of the latest `count` tokens, the oldest first.
 * convolution(x; filter; [dilation])
 *     Channel c of the latest tokens, `dilation` apart, dotted with the filter's row c, whose last
 *     tap is for this token; then y * sigmoid(y).
 * gated_delta(q, k, v, a, b; rates, bias; head_size, log_rates, interleaved)
 *     q and k have heads of head_size, each divided by sqrt(sum of squares + 1e-6), and q also by
 *     sqrt(head_size). a, b, rates and bias have one value for each head of v. With
 *     r = -exp(rates) if log_rates is 1, else rates, a value head's matrix S becomes
 *         S *= exp(r * softplus(a + bias));  S += k * (sigmoid(b) * (v - S'k))'
 *     and its result is S'q. Value head h uses key head h % key heads if interleaved is 1; else
 *     neighbouring ones share one.
 *
 * Later releases add ops and attributes, so a backend refuses any that it does not know. An input
 * or a weight that an op gains always comes with a new attribute.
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

/* Attributes of a graph that gives embeddings; family.h says which do. Such a graph is fed a whole
 * text, and each pooling of its list makes one row of the last node's rows. The text's embedding is
 * those rows, joined. If `normalize` is 1, that is then scaled to a length of 1. */
#define REPRISE_GRAPH_POOLING "pooling"
#define REPRISE_GRAPH_NORMALIZE "normalize"

enum {
  REPRISE_POOL_MEAN = 1,
  REPRISE_POOL_FIRST = 2,
  REPRISE_POOL_LAST = 3,
  REPRISE_POOL_MAX = 4,          /* the highest of each column */
  REPRISE_POOL_ROOT_MEAN = 5,    /* the sum, over the square root of the count */
  REPRISE_POOL_WEIGHTED_MEAN = 6 /* row i, from 0, has the weight i + 1 */
};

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
