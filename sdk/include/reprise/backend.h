/* A backend runs a graph on a device. It owns the weights and the state of sequences; how it lays
 * them out (shared pages, or one extent a sequence) is its own affair.
 *
 * A graph's recurrent state cannot be wound back. A sequence that was forked, truncated or given
 * imported tokens has none: unless it is empty, it is not stepped before `import_state`.
 *
 * "Model thread" calls on one model never overlap, though they may come from different threads. */
#ifndef REPRISE_BACKEND_H
#define REPRISE_BACKEND_H

#include "graph.h"
#include "kv.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REPRISE_BACKEND_INTERFACE "reprise.backend/0"

typedef struct reprise_model reprise_model;       /* a loaded graph */
typedef struct reprise_sequence reprise_sequence; /* the state after a run of tokens */

/* The most that the host will ask of a model. */
typedef struct reprise_limits {
  size_t size;
  uint32_t context;               /* tokens in one sequence */
  uint32_t step_tokens;           /* tokens in one step */
  uint32_t step_outputs;          /* rows of logits from one step */
  uint64_t pool_tokens;           /* room in all sequences together */
  uint32_t state_slots;           /* sequences that have a recurrent state at one time */
  const reprise_kv_quantizer* kv; /* NULL for 16 bits; valid until the process ends */
} reprise_limits;

/* A model needs weight_bytes + scratch_bytes + pool_tokens * token_bytes
 * + state_slots * state_bytes. */
typedef struct reprise_footprint {
  size_t size;
  uint64_t weight_bytes;
  uint64_t scratch_bytes;
  uint64_t token_bytes;
  /* A sequence takes from the pool at most its room rounded up to a multiple of this. */
  uint32_t token_grain;
  uint64_t state_bytes; /* one sequence's recurrent state */
} reprise_footprint;

/* The strings are valid as long as the model. */
typedef struct reprise_traits {
  size_t size;
  int32_t exact;        /* a token's logits depend, bit for bit, only on the tokens up to it */
  const char* numerics; /* equal for two models only if each can continue the other's state */
  const char* device;   /* for people: what runs the model */
} reprise_traits;

/* One sequence's share of a step. */
typedef struct reprise_feed {
  size_t size;
  reprise_sequence* sequence; /* at most once in a step, with room reserved for the tokens */
  const int32_t* tokens;
  uint32_t token_count;
  uint32_t output_count; /* logits are wanted after this many of the last tokens */
  float* logits;         /* the host's: output_count rows as wide as the graph's last node */
} reprise_feed;

typedef struct reprise_backend {
  size_t size;
  void* context;

  /* Main thread. REPRISE_UNSUPPORTED, with the reason, for a node that it cannot run. */
  reprise_status (*accepts)(const struct reprise_backend* backend, const reprise_host* host,
                            const reprise_node* node, reprise_error* error);
  /* Main thread. Reads no weights. The answer does not depend on `pool_tokens` or
   * `state_slots`. REPRISE_UNSUPPORTED for a KV quantizer that it cannot use. */
  reprise_status (*plan)(const struct reprise_backend* backend, const reprise_host* host,
                         const reprise_graph* graph, const reprise_limits* limits,
                         reprise_footprint* footprint, reprise_error* error);
  /* Main thread. The host has checked the graph's shapes, and `accepts` has taken every node. */
  reprise_status (*load)(const struct reprise_backend* backend, const reprise_host* host,
                         const reprise_graph* graph, const reprise_limits* limits,
                         reprise_model** model, reprise_error* error);
  /* Main thread, after the model's last sequence has been released. */
  void (*unload)(reprise_model* model);
  /* Model thread, as is all that follows. */
  void (*traits)(const reprise_model* model, reprise_traits* traits);

  /* An empty sequence, with no room. */
  reprise_status (*create)(reprise_model* model, reprise_sequence** sequence, reprise_error* error);
  /* An independent sequence with the first `length` tokens of `source`; or REPRISE_FULL. */
  reprise_status (*fork)(const reprise_sequence* source, uint32_t length,
                         reprise_sequence** sequence, reprise_error* error);
  /* Makes room for `count` tokens after the present ones; or REPRISE_FULL. Room that is still
   * unused lapses when the sequence is forked or truncated. */
  reprise_status (*reserve)(reprise_sequence* sequence, uint32_t count, reprise_error* error);
  /* Keeps the first `length` tokens, and gives the room beyond them back to the pool. */
  reprise_status (*truncate)(reprise_sequence* sequence, uint32_t length, reprise_error* error);
  void (*release)(reprise_sequence* sequence);

  /* Appends each feed's tokens to its sequence. After a failure the sequences are as before. */
  reprise_status (*step)(reprise_model* model, const reprise_feed* const* feeds, size_t feed_count,
                         reprise_error* error);

  /* The keys and values of a range of tokens as count * token_bytes bytes, in a layout of its own.
   */
  reprise_status (*export_tokens)(const reprise_sequence* sequence, uint32_t first, uint32_t count,
                                  void* bytes, reprise_error* error);
  /* Appends, into reserved room, one whole export that began at this sequence's length. */
  reprise_status (*import_tokens)(reprise_sequence* sequence, uint32_t count, const void* bytes,
                                  reprise_error* error);
  /* The recurrent state at the sequence's length, as state_bytes bytes. */
  reprise_status (*export_state)(const reprise_sequence* sequence, void* bytes,
                                 reprise_error* error);
  reprise_status (*import_state)(reprise_sequence* sequence, const void* bytes,
                                 reprise_error* error);
} reprise_backend;

#ifdef __cplusplus
}
#endif
#endif
