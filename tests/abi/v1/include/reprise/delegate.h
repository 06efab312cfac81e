/* A delegate is a backend for single ops. Users name it as use.backend; the host pairs it with a
 * whole backend, which runs all else, owns the sequences, and may offer it any node whose rows
 * depend on nothing but the same token's input rows. Later releases may offer more kinds. */
#ifndef REPRISE_DELEGATE_H
#define REPRISE_DELEGATE_H

#include "backend.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REPRISE_DELEGATE_INTERFACE "reprise.delegate/1"

typedef struct reprise_ops reprise_ops; /* the nodes that it took from one graph */

/* One that is given to `load` is valid until `unload`, but for its node. */
typedef struct reprise_offer {
  size_t size;
  const reprise_node* node;
  const uint32_t* input_widths;
  uint32_t most_rows; /* in one call */
  void* context;
  /* Any thread. Rows of the node's matrix as floats, whatever its type; it cannot fail. NULL in
   * `plan`, and for a node that has none. */
  void (*read_matrix)(const struct reprise_offer* offer, uint64_t first_row, uint64_t row_count,
                      float* rows);
} reprise_offer;

/* Allocated by the caller. */
typedef struct reprise_share {
  size_t size;
  /* For each offer: the fewest rows that are worth a call. It starts as 0, which declines. */
  uint32_t* least_rows;
  uint64_t bytes; /* of the host's memory, with what a device takes of it */
} reprise_share;

/* Strides are in floats. The output overlaps no input. */
typedef struct reprise_op_call {
  size_t size;
  size_t offer; /* its index among those given to `load` */
  uint32_t rows;
  const float* const* inputs;
  const size_t* input_strides;
  float* output;
  size_t output_stride;
} reprise_op_call;

typedef struct reprise_delegate {
  size_t size;
  void* context;

  /* Main thread. Reads no weights. It declines ops and attributes that it does not know. */
  reprise_status (*plan)(const struct reprise_delegate* delegate, const reprise_host* host,
                         const reprise_offer* const* offers, size_t count, reprise_share* share,
                         reprise_error* error);
  /* Main thread, with the offers that `plan` saw, of which it takes the same. In the traits, `exact`
   * says that a row's result depends on no other row; the strings are valid until `unload`. */
  reprise_status (*load)(const struct reprise_delegate* delegate, const reprise_host* host,
                         const reprise_offer* const* offers, size_t count, reprise_ops** ops,
                         reprise_traits* traits, reprise_error* error);
  /* Main thread. */
  void (*unload)(reprise_ops* ops);
  /* The model's thread. Calls for different models may overlap. After a failure the step fails, or
   * else the backend warns, computes the node itself, and makes no more calls for this model. */
  reprise_status (*run)(reprise_ops* ops, const reprise_op_call* call, reprise_error* error);
} reprise_delegate;

#ifdef __cplusplus
}
#endif
#endif
