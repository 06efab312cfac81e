/* Offered by the host: a plugin that needs a model asks for it here, so that its memory is on the
 * ledger. The plugin then drives the model itself, through the backend's table.
 *
 * The table is there from before a drafter or a compressor is opened until after it is closed.
 * Calls on one handle never overlap, but for `tokenize` and `piece`. */
#ifndef REPRISE_MODELS_H
#define REPRISE_MODELS_H

#include "backend.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REPRISE_MODELS_INTERFACE "reprise.models/1"

enum { REPRISE_DIGEST_BYTES = 32 };

typedef struct reprise_model_handle reprise_model_handle;

/* For each string, NULL and "" are the same. */
typedef struct reprise_model_request {
  size_t size;
  const char* source;  /* a file, a folder or a hub id; NULL for the served model's checkpoint */
  const char* part;    /* such as REPRISE_PART_MTP; NULL for the main model */
  uint32_t layers;     /* unless 0, only what the taps of this many first layers need: no logits */
  const char* backend; /* a name, or "auto"; NULL for the served model's */
  /* Not 0: it may use the served model's tensors in place of copies, if it is a part of that
   * checkpoint on that backend. It is then loaded after the served model and closed before it, and
   * is called only while the served model is not. */
  int32_t borrow;
  uint32_t padding;
} reprise_model_request;

/* Allocated by the plugin. What it points to is valid until `close`. */
typedef struct reprise_model_facts {
  size_t size;
  const char* name;
  const reprise_graph* graph; /* its named nodes are what reprise_limits may ask for as taps */
  const char* device;         /* whose ledger it is charged to; "" for the host's */
  uint32_t token_count;       /* one more than the tokenizer's highest id */
  /* Equal if every id stands for the same bytes in this model and in the served one. */
  uint8_t vocabulary[REPRISE_DIGEST_BYTES];
  uint8_t served_vocabulary[REPRISE_DIGEST_BYTES];
  const reprise_kv_quantizer* served_kv; /* use.kv; NULL for 16 bits */
} reprise_model_facts;

/* Allocated by the plugin. What it points to is valid until `unload`. The plugin makes the "model
 * thread" calls of backend.h, and no others. */
typedef struct reprise_loaded_model {
  size_t size;
  const reprise_backend* backend;
  const reprise_host* backend_host;
  reprise_model* model;
  /* For cache keys: the handle's `digest`, the KV layout and the backend's numerics. */
  uint8_t digest[REPRISE_DIGEST_BYTES];
} reprise_loaded_model;

typedef struct reprise_models {
  size_t size;
  void* context;

  /* Main thread. May download the model, but reads no weights. `host` is the calling plugin's. */
  reprise_status (*open)(const struct reprise_models* models, const reprise_host* host,
                         const reprise_model_request* request, reprise_model_handle** handle,
                         reprise_error* error);
  /* Any thread, as is all that follows. Unloads it first, if need be. */
  void (*close)(reprise_model_handle* handle);
  void (*facts)(const reprise_model_handle* handle, reprise_model_facts* facts);
  /* The host sets the limits' lender, here and in `load`. */
  reprise_status (*plan)(reprise_model_handle* handle, const reprise_limits* limits,
                         reprise_footprint* footprint, reprise_error* error);
  /* Of the weights as they are held, the graph and the backend's name. The first call reads the
   * weights, unless their files are known. */
  reprise_status (*digest)(reprise_model_handle* handle, uint8_t digest[REPRISE_DIGEST_BYTES],
                           reprise_error* error);

  /* `text` is plain: it gives no control token, and no start token is added. Sets `count`, and
   * writes the first `capacity` of that many tokens. */
  reprise_status (*tokenize)(const reprise_model_handle* handle, const char* text, size_t length,
                             int32_t* tokens, size_t capacity, size_t* count, reprise_error* error);
  /* A token's bytes, with no zero after them; valid until `close`. None for an id with no token. */
  const char* (*piece)(const reprise_model_handle* handle, int32_t token, size_t* length);

  /* Charges the whole footprint to the ledger, and then loads. The charge draws on what the memory
   * plan set aside for this plugin, and beyond that on what the plan left over. REPRISE_FULL, with
   * the sum, if there is no room. */
  reprise_status (*load)(reprise_model_handle* handle, const reprise_limits* limits,
                         reprise_loaded_model* loaded, reprise_error* error);
  /* After its last sequence has been released. Gives the bytes back; `load` may follow. */
  void (*unload)(reprise_model_handle* handle);
} reprise_models;

#ifdef __cplusplus
}
#endif
#endif
