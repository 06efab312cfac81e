/* A backend runs a graph on a device. It owns the weights and the state of sequences; how it lays
 * them out (shared pages, or one extent a sequence) is its own affair.
 *
 * A graph's recurrent state cannot be wound back. A sequence that was forked, truncated or given
 * imported tokens has none: unless it is empty, it is not stepped before `import_state`.
 *
 * A backend may keep windows apart, if the limits have `window_tokens`. The keys and values that
 * only attention with a window reads are then the window group, which has a pool of its own, and
 * which `token_bytes`, `reserve`, `export_tokens` and `import_tokens` leave out. A sequence holds
 * that group for the tokens that it was stepped over or given by `import_window`, less those of
 * `drop_window`. `fork` and `truncate` keep what is held, and take any length. The host steps a
 * sequence only if it holds its last `window` - 1 tokens, and all after the last multiple of
 * REPRISE_WINDOW_PAGE. A backend that knows nothing of this keeps every token of every layer.
 *
 * A backend on a device may spare the bus twice. It may give shortlists in place of whole rows of
 * logits, if the limits ask for them: a row's highest logits, from which most draws can be settled.
 * And it may let exports arrive while it takes the next steps; see `begin_export`.
 *
 * "Model thread" calls on one model never overlap, though they may come from different threads. */
#ifndef REPRISE_BACKEND_H
#define REPRISE_BACKEND_H

#include "graph.h"
#include "kv.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REPRISE_BACKEND_INTERFACE "reprise.backend/1"

/* The window group is moved and dropped by pages. A page starts at a multiple of this, and ends at
 * the next or, before that, at its sequence's length. */
#define REPRISE_WINDOW_PAGE 128
#define REPRISE_SHARE_ERROR 1e-4

struct reprise_delegate;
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
  uint32_t draft_tokens;          /* tentative tokens in one feed */
  int32_t pictures;               /* not 0 if feeds may give embeddings, positions or an offset */
  const uint32_t* taps;           /* the nodes whose rows feeds may ask for */
  size_t tap_count;
  /* NULL, or another part of the same checkpoint on the same backend. Tensors of one name and type
   * are equal in both, so the backend may hold them once. `plan` needs only the graph. The lender
   * is unloaded last, and calls on the two models never overlap. */
  const reprise_graph* lender_graph;
  const reprise_model* lender;
  /* NULL, or what nodes are offered to, with its own host; see delegate.h. Valid until the process
   * ends. Its share counts among the footprint's weights. */
  const struct reprise_delegate* delegate;
  const reprise_host* delegate_host;
  /* Room for the window group in all sequences together, or 0 if every token is to be kept. */
  uint64_t window_tokens;
  /* The length of shortlist that the host would like, or 0; and how many of a row's first ids may
   * be on one, which is at least that many and at most all. The others have no text. */
  uint32_t shortlist;
  uint32_t known_tokens;
  /* `begin_export` should not have to wait while no more than so many tokens, and one state, are on
   * their way. With 0, nothing need be set aside for it. */
  uint64_t leaving_tokens;
} reprise_limits;

/* A model needs weight_bytes + scratch_bytes + pool_tokens * token_bytes
 * + state_slots * state_bytes + window_tokens * window_token_bytes. */
typedef struct reprise_footprint {
  size_t size;
  uint64_t weight_bytes;
  uint64_t scratch_bytes; /* with what `keep` needs for every state slot */
  uint64_t token_bytes;
  /* A sequence takes from the pool at most its room rounded up to a multiple of this. */
  uint32_t token_grain;
  uint64_t state_bytes; /* one sequence's recurrent state */
  /* What a model on a device holds in the host's memory besides: so many bytes, so many for each
   * token of the pool, and so many for each state slot. */
  uint64_t host_bytes;
  uint64_t host_token_bytes;
  uint64_t host_state_bytes;
  /* The longest window of the window group, and a token's bytes there. Both are 0 unless it keeps
   * windows apart, and the graph has any. Each run of tokens that a sequence holds, with its room,
   * takes from that pool at most its length rounded up to the grain. */
  uint64_t window;
  uint64_t window_token_bytes;
  /* The step that it would like, or 0 for 256 and 32. The host reads these two from a first plan,
   * and plans again with `step_tokens`; or with a half of it, and so on down to 256, if memory is
   * short. A request that arrives waits for the step under way, so name the fewest tokens that read
   * the start of a prompt at full speed.
   * Deeper in, where tokens cost more, the host keeps a step's time by cutting it to a multiple of
   * `step_grain`. Neither spares the backend a step of any other size within the limits. */
  uint32_t step_tokens;
  uint32_t step_grain;
  /* The length of its shortlists, at most the limits'; or 0 if it gives only whole rows. */
  uint64_t shortlist;
} reprise_footprint;

/* The numbers that a backend rounds to, from the finest to the coarsest. */
typedef int32_t reprise_precision;
enum {
  REPRISE_PRECISION_UNSTATED = 0, /* the coarsest that is usual in that place */
  REPRISE_PRECISION_F32 = 1,
  REPRISE_PRECISION_F16 = 2, /* or others with 11 bits or more, such as TF32 */
  REPRISE_PRECISION_BF16 = 3,
  REPRISE_PRECISION_INT8 = 4 /* whole numbers up to 127, times a scale for each block */
};

/* The strings are valid as long as the model. */
typedef struct reprise_traits {
  size_t size;
  int32_t exact;        /* a token's logits depend, bit for bit, only on the tokens up to it */
  const char* numerics; /* equal for two models only if each can continue the other's state */
  const char* device;   /* for people: what runs the model */
  /* Its arithmetic, from which `reprise check` derives its bounds. Each is the coarsest that any
   * size of step may meet, on a delegate too. Products are the ops whose names end in "matmul". */
  reprise_precision float_products;     /* both sides, if the weights are floats; unstated: INT8 */
  reprise_precision quantized_products; /* both sides, if they are not; unstated: INT8 */
  reprise_precision attention; /* queries, and keys and values with no quantizer; unstated: BF16 */
  reprise_precision sums;      /* the running sums of products and attention; unstated: F16 */
  reprise_precision rows;      /* all other ops, and what passes between nodes; unstated: BF16 */
  uint32_t int8_block;         /* the neighbouring values that share a scale; 0 is a whole row */
} reprise_traits;

/* A device with memory of its own, to which a footprint is charged, but for its host parts. */
typedef struct reprise_device {
  size_t size;
  uint64_t total_bytes;     /* 0 if there is none: the backend uses the host's memory */
  uint64_t available_bytes; /* what models may take: what is free, less the backend's margin */
  uint64_t host_bytes;      /* what its driver takes of the host's memory besides */
  int32_t unified;          /* not 0 if these bytes are a part of the host's memory too */
  char name[256];
  uint32_t padding;
} reprise_device;

/* One sequence's share of a step. */
typedef struct reprise_feed {
  size_t size;
  reprise_sequence* sequence; /* at most once in a step, with room reserved for the tokens */
  const int32_t* tokens;
  uint32_t token_count;
  uint32_t output_count; /* logits are wanted after this many of the last tokens */
  float* logits;         /* the host's: output_count rows as wide as the graph's last node */
  uint32_t draft_count;  /* this many of the last tokens are tentative; see `keep` */
  /* Without `positions`, a token's position on every axis is its index plus this. */
  int32_t position_offset;
  const float* inputs; /* token_count rows for the graph's input node, if it has one */
  /* NULL, or for each of the limits' taps NULL or room for token_count of that node's rows. */
  float* const* taps;
  /* NULL, or for each token NULL or a row that the embed node gives in place of its table's. */
  const float* const* embeddings;
  const int32_t* positions; /* NULL, or REPRISE_AXES values for each token */
  /* NULL, or for each token how many of the feed's next tokens it sees in attention that has
   * `lookahead`. No token sees further than the next one does. */
  const uint32_t* lookahead;
  /* NULL; or, only if the footprint has a shortlist, room for one for each output. `logits` is then
   * not written, and `read_logits` gives the rows. A shortlist has distinct known ids, in any
   * order, such that no other known id has a higher logit; and beside each the row's logit, to the
   * bit. */
  int32_t* listed_tokens;
  float* listed_logits;
  /* Two for each output, to within REPRISE_SHARE_ERROR of themselves: the listed tokens' share of
   * the softmax of the whole row, and of that of the known ids' logits divided by `temperature`.
   * The first is NaN if a logit is NaN or +infinity, and the list then means nothing. */
  float* listed_shares;
  double temperature; /* above 0, if there are shortlists */
} reprise_feed;

/* Up to three exports of one sequence, each NULL or the `bytes` of the call of its name. */
typedef struct reprise_export {
  size_t size;
  uint32_t first; /* these two are for `tokens` and `window` */
  uint32_t count;
  void* tokens;
  void* window;
  void* state;
  /* Called once, from any thread, when no more is written: with NULL if all has arrived, and else
   * with the cause. It is quick, and does not call the backend. */
  void (*done)(void* context, const char* fault);
  void* context;
} reprise_export;

typedef struct reprise_backend {
  size_t size;
  void* context;

  /* Main thread. REPRISE_UNSUPPORTED, with the reason, for a node that it cannot run. */
  reprise_status (*accepts)(const struct reprise_backend* backend, const reprise_host* host,
                            const reprise_node* node, reprise_error* error);
  /* Main thread. Reads no weights. The answer does not depend on `pool_tokens`, and on
   * `window_tokens` only by whether it is 0.
   * REPRISE_UNSUPPORTED for a KV quantizer, drafts, taps or pictures that it cannot serve. */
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
   * unused lapses when the sequence is forked or truncated. A pool on a device should take its
   * memory only now, and may be full before it has `pool_tokens`. */
  reprise_status (*reserve)(reprise_sequence* sequence, uint32_t count, reprise_error* error);
  /* Keeps the first `length` tokens, and gives the room beyond them back to the pool. */
  reprise_status (*truncate)(reprise_sequence* sequence, uint32_t length, reprise_error* error);
  void (*release)(reprise_sequence* sequence);

  /* Appends each feed's tokens to its sequence. After a failure the sequences are as before. After
   * REPRISE_FULL, for lack of memory, the host releases sequences and tries again with fewer. */
  reprise_status (*step)(reprise_model* model, const reprise_feed* const* feeds, size_t feed_count,
                         reprise_error* error);

  /* The keys and values of a range of tokens as count * token_bytes bytes, in its own layout.
   * If the graph has a select node, `first` is a multiple of its block. */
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

  /* Keeps the first `count` of the sequence's tentative tokens, and leaves it as if only those had
   * been fed, with no room. Until then it is not stepped or given to `export_state`; other
   * sequences may be stepped meanwhile. `truncate` also ends that wait. */
  reprise_status (*keep)(reprise_sequence* sequence, uint32_t count, reprise_error* error);
  /* Main thread. The device that `load` would use. Holds nothing after. */
  reprise_status (*device)(const struct reprise_backend* backend, const reprise_host* host,
                           reprise_device* device, reprise_error* error);
  /* Main thread. Not 0 if its limits may have a delegate. This and the two above may be NULL. */
  int32_t (*delegates)(const struct reprise_backend* backend);

  /* Any thread, even during a step; these calls never overlap each other. From now on `tokens` of
   * the pool, a multiple of the grain, are withheld: no sequence gets them, and the system has
   * their memory back. REPRISE_FULL, and nothing changes, if sequences leave too few; fewer than
   * before never fails. NULL, or REPRISE_UNSUPPORTED for 0, if the pool cannot be lent. */
  reprise_status (*withhold)(reprise_model* model, uint64_t tokens, reprise_error* error);

  /* Model thread. These four are called only if the footprint has a window, and may else be NULL.
   * This one is `reserve` for the window group. A step needs both, and `import_tokens`, which then
   * starts at a page, does not need this one. */
  reprise_status (*reserve_window)(reprise_sequence* sequence, uint32_t count,
                                   reprise_error* error);
  /* The page that starts at `first`, which it holds: the first `count` tokens of it, as
   * count * window_token_bytes bytes in its own layout. */
  reprise_status (*export_window)(const reprise_sequence* sequence, uint32_t first, uint32_t count,
                                  void* bytes, reprise_error* error);
  /* From now on it holds a page of its tokens that it did not hold, from one export of `count`
   * tokens; or REPRISE_FULL, and nothing changes. The export has all of the page, and may go on
   * past the sequence's length, which stays as it is. So does its recurrent state. */
  reprise_status (*import_window)(reprise_sequence* sequence, uint32_t first, uint32_t count,
                                  const void* bytes, reprise_error* error);
  /* Gives the page that starts at `first`, which it holds, back to the pool. */
  reprise_status (*drop_window)(reprise_sequence* sequence, uint32_t first, reprise_error* error);

  /* Model thread. Called only if the footprint has a shortlist, and may else be NULL. One whole row
   * of a feed that had shortlists, until the model's next step; `keep` and other calls leave it. */
  reprise_status (*read_logits)(const reprise_sequence* sequence, uint32_t output, float* logits,
                                reprise_error* error);
  /* Model thread; may be NULL. Exports what the sequence has now, but may return before the bytes
   * have arrived. Any call may follow, even one that overwrites or releases those tokens, and none
   * is needed for them to arrive. If it fails, nothing more is written and `done` is not called.
   * `unload` returns only after the last `done`. */
  reprise_status (*begin_export)(const reprise_sequence* sequence, const reprise_export* wanted,
                                 reprise_error* error);

  /* Not 0 if `plan` and `load` look for `choose` in the limits' quantizer; see kv.h. They may still
   * refuse it. Any other backend is given only plain quantizers. */
  uint64_t knows_layered_kv;
} reprise_backend;

#ifdef __cplusplus
}
#endif
#endif
