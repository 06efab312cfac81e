/* A cache tier is a blocking store of blobs by key. The host owns the I/O threads, gives the blobs
 * their format and verifies them, and removes blobs to keep the tier within its capacity. A tier
 * may lose any blob at any time; that costs a miss.
 *
 * Times are seconds since 1970, on the host's clock. */
#ifndef REPRISE_TIER_H
#define REPRISE_TIER_H

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REPRISE_TIER_INTERFACE "reprise.cache-tier/1"

/* A key is this many bytes, evenly distributed. In a list, keys follow one another. */
#define REPRISE_KEY_BYTES 32

typedef struct reprise_blobs reprise_blobs; /* an open tier */

/* What the tier is opened for. It decides the capacity where the option `size` is "auto". */
typedef struct reprise_tier_needs {
  size_t size;
  uint64_t context_bytes; /* the blobs of one conversation of the full context */
  uint64_t largest_blob;  /* the largest page or resume point */
  uint64_t memory_bytes;  /* the most of this process's memory for "auto" to take */
  int32_t inspecting;     /* not 0: there is no model, and blobs will only be read and removed */
  uint32_t padding;
} reprise_tier_needs;

/* Allocated by the host. */
typedef struct reprise_tier_traits {
  size_t size;
  uint64_t capacity; /* in bytes; the host's messages say that the option `size` sets it */
  int32_t durable;   /* blobs outlive the process, and count against the write budget */
  int32_t in_memory; /* the capacity counts against the process's memory limit */
  int32_t shared;    /* others may add and remove blobs, so the host lists it again at times */
  char place[512];   /* for people, such as a folder; never a secret */
  char fault[1024];  /* empty, or why it could not be written when opened, and the way out */
  uint32_t padding;
} reprise_tier_traits;

/* Where a tier puts a blob that it has found. */
typedef struct reprise_blob_sink {
  size_t size;
  void* context;
  uint64_t limit;
  /* Called once, with the blob's whole size. Gives room for its first `limit` bytes, or for all if
   * it is smaller; the tier fills that. NULL if there is no memory, and then the tier fails. */
  void* (*reserve)(const struct reprise_blob_sink* sink, uint64_t blob_bytes);
} reprise_blob_sink;

typedef struct reprise_blob_visitor {
  size_t size;
  void* context;
  /* Does not call the tier. */
  void (*visit)(const struct reprise_blob_visitor* visitor, const uint8_t* key, uint64_t blob_bytes,
                double last_used);
} reprise_blob_visitor;

typedef struct reprise_tier {
  size_t size;
  void* context;

  /* Main thread. Fails only for options that can never work: a disk or a server that is out of
   * order now is a `fault` in the traits, and is tried again by later calls. */
  reprise_status (*open)(const struct reprise_tier* tier, const reprise_host* host,
                         const reprise_tier_needs* needs, reprise_blobs** blobs,
                         reprise_error* error);
  /* Main thread, after all other calls have returned. */
  void (*close)(reprise_blobs* blobs);

  /* Any thread, also several at once, as is all that follows. A call may block, but not for ever,
   * and calls back only on its own thread.
   * Asked again with each listing. Only the capacity may change, and not for a tier in memory. */
  void (*traits)(reprise_blobs* blobs, reprise_tier_traits* traits);
  /* Stores `head` and then `body` as one blob, in place of any other with that key. A reader gets
   * the old blob or the new, never a part. After REPRISE_FULL the host may evict and try again. */
  reprise_status (*put)(reprise_blobs* blobs, const uint8_t* key, const void* head,
                        size_t head_bytes, const void* body, size_t body_bytes, double now,
                        reprise_error* error);
  /* An absent blob is no failure: the sink is not called. */
  reprise_status (*get)(reprise_blobs* blobs, const uint8_t* key, const reprise_blob_sink* sink,
                        reprise_error* error);
  /* Sets found[i] to 1 or 0 for each key. */
  reprise_status (*contains)(reprise_blobs* blobs, const uint8_t* keys, size_t count,
                             uint8_t* found, reprise_error* error);
  /* Notes the time of last use for `list`, and passes over absent blobs. A tier that is neither
   * durable nor shared need keep no times. */
  reprise_status (*touch)(reprise_blobs* blobs, const uint8_t* keys, size_t count, double now,
                          reprise_error* error);
  /* An absent blob is no failure. */
  reprise_status (*remove)(reprise_blobs* blobs, const uint8_t* key, reprise_error* error);
  /* Visits, at least once, each blob that is there throughout the call. */
  reprise_status (*list)(reprise_blobs* blobs, const reprise_blob_visitor* visitor,
                         reprise_error* error);
  /* May be NULL. As `get` for each key and its sink, for a tier that can ask for many at the price
   * of one. After a failure the host asks for each alone. */
  reprise_status (*get_each)(reprise_blobs* blobs, const uint8_t* keys, size_t count,
                             const reprise_blob_sink* const* sinks, reprise_error* error);
} reprise_tier;

#ifdef __cplusplus
}
#endif
#endif
