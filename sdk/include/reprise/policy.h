/* A cache policy decides what each tier admits and evicts, and where optional resume points go.
 *
 * A simple one only ranks items. One that needs a memory, such as S3-FIFO or ARC, opens an
 * *evictor* for each tier, which hears what happens there and is asked for a victim when room is
 * needed. The host does as it is told, but for these invariants:
 *  1. A tier stays within its capacity.
 *  2. An item stays while another depends on it. Every item depends on its parent, and a resume
 *     point on the window pages in its window. An incoming item depends on both likewise.
 *  3. Records are small, and a whole conversation may hang on one. They go last while they take up
 *     to a quarter of a tier and number up to 100,000, and first beyond that, in order of rank.
 *     Evictors do not hear of them.
 *
 * An evictor need know nothing of the second. It may name any item that it holds, and at once hears
 * that this is evicted. If something still depends on the item, the host asks for more victims, and
 * deletes it before all others once nothing does. If it is used before then, it is inserted anew.
 *
 * Later releases may add kinds, flags, endings and places; a policy treats those as it sees fit. */
#ifndef REPRISE_POLICY_H
#define REPRISE_POLICY_H

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REPRISE_POLICY_INTERFACE "reprise.cache-policy/1"

typedef struct reprise_rules reprise_rules;     /* a policy with its options read */
typedef struct reprise_evictor reprise_evictor; /* its state for one tier */

enum { REPRISE_ITEM_PAGE = 0, REPRISE_ITEM_RESUME_POINT = 1, REPRISE_ITEM_RECORD = 2 };

enum {
  /* A page with the layers that have a window. Its parent is the page with the other layers. */
  REPRISE_ITEM_WINDOW = 1,
  /* A resume point that only an edit or another conversation needs: none of the newest two. */
  REPRISE_ITEM_OPTIONAL = 2,
  /* It was in the tier before this process wrote it: from before a restart, or another server's. */
  REPRISE_ITEM_FOUND = 4
};

/* Times are in seconds, and all that are compared are on one clock. They may fall a little from one
 * call to the next. Keys, conversations and turns are opaque numbers, of which 0 is none. */
typedef struct reprise_cache_item {
  size_t size;
  int32_t kind;
  uint32_t tokens; /* how many would have to be read again without it */
  uint32_t end;    /* the position that it reaches */
  uint32_t uses;   /* that this process has seen */
  uint64_t bytes;
  double last_used; /* at an insertion or a hit, the present time, unless it was found */

  /* Only items in tiers have the rest. */
  uint64_t key; /* the same in every tier and process */
  uint64_t parent;
  /* Those of the request that last wrote or used it, if this process served that. A conversation
   * lasts through edits, but not through a restart. Turns are numbered upwards over all. */
  uint64_t conversation;
  uint64_t turn;
  const char* owner; /* valid during the call */
  uint64_t flags;
} reprise_cache_item;

enum {
  REPRISE_ENDED_TURN = 0, /* by the model, or at a stop string */
  REPRISE_ENDED_TOOL_CALL = 1,
  REPRISE_ENDED_LENGTH = 2,
  REPRISE_ENDED_CANCELLED = 3,
  REPRISE_ENDED_FAILED = 4
};

/* The end of a turn's reply, from which its conversation waits for the next. */
typedef struct reprise_turn_end {
  size_t size;
  uint64_t conversation;
  uint64_t turn;
  const char* owner;  /* valid during the call */
  uint64_t last_page; /* the key of its last whole page, which the tier need not have */
  double time;
  uint32_t tokens; /* of the prompt and the reply */
  int32_t ending;
} reprise_turn_end;

/* Why a victim is wanted. It is valid during the call. */
typedef struct reprise_shortage {
  size_t size;
  const reprise_cache_item* incoming; /* null for a record, or a tier that is too full */
  uint64_t capacity;                  /* at present */
  uint64_t held_bytes;                /* with records, and victims that have had to stay */
  double now;
  /* Whether the evictor holds this item and nothing depends on it, for one that cares. */
  int32_t (*is_free)(const struct reprise_shortage* shortage, uint64_t key);
  const void* context;
} reprise_shortage;

enum {
  REPRISE_PLACE_MESSAGE_START = 0,
  REPRISE_PLACE_SYSTEM_END = 1, /* of the system prompt and the tools */
  REPRISE_PLACE_LAST_USER_MESSAGE = 2,
  REPRISE_PLACE_BRANCH = 3,        /* where two conversations part */
  REPRISE_PLACE_WITHIN_MESSAGE = 4 /* offered at every multiple of 1,024 tokens */
};

/* Where a recurrent model could keep a resume point, beside the two that every turn keeps. */
typedef struct reprise_place {
  size_t size;
  int32_t kind;
  uint32_t position;
  uint32_t later_messages; /* how many messages start after it */
  uint32_t padding;
} reprise_place;

/* A tier, as a policy sees it. */
typedef struct reprise_policy_tier {
  size_t size;
  const char* name;
  uint64_t capacity;
  uint64_t held_bytes;
  int32_t durable;
  int32_t in_memory;
} reprise_policy_tier;

typedef struct reprise_policy {
  size_t size;
  void* context;

  /* Main thread. */
  reprise_status (*open)(const struct reprise_policy* policy, const reprise_host* host,
                         reprise_rules** rules, reprise_error* error);
  /* Main thread, after all other calls have returned. */
  void (*close)(reprise_rules* rules);

  /* Any thread, also several at once, as are the next three. Nothing from here on may block.
   * Of the items that nothing depends on, the lowest goes first, unless an evictor names another.
   * Ranks also order the conversations and resume points that are resident. The host keeps a rank
   * until the item changes. */
  double (*rank)(const reprise_rules* rules, const reprise_cache_item* item);
  /* Sets wanted[i], which starts as 0, to 1 for each of a conversation's places, given in order,
   * that should have a resume point. It is asked again each turn. A point that is no longer wanted
   * may go; one that was passed over cannot be had later without reading tokens again. */
  void (*choose)(const reprise_rules* rules, const reprise_place* const* places, size_t count,
                 uint8_t* wanted);
  /* Whether the item is written to the tier. If not, what depends on it stays out as well. */
  int32_t (*admits)(const reprise_rules* rules, const reprise_policy_tier* tier,
                    const reprise_cache_item* item);

  /* The rest is optional, as a whole. This may leave *evictor null, for ranks alone to decide. */
  reprise_status (*open_evictor)(const reprise_rules* rules, const reprise_policy_tier* tier,
                                 reprise_evictor** evictor, reprise_error* error);
  /* Any thread, but one call at a time for each evictor. After a call that fails, or a victim that
   * it does not hold, the host warns, closes the evictor, and goes by ranks in that tier. */
  void (*close_evictor)(reprise_evictor* evictor);
  /* An evictor holds an item from here until it is evicted or removed. A turn's pages come in
   * order. What is found comes in order of last use, so a parent may come later, or never. */
  reprise_status (*inserted)(reprise_evictor* evictor, const reprise_cache_item* item,
                             reprise_error* error);
  /* A turn hits all that it reuses, from its first page on, even if it reads a faster copy. */
  reprise_status (*hit)(reprise_evictor* evictor, const reprise_cache_item* item,
                        reprise_error* error);
  /* It went for want of room. */
  reprise_status (*evicted)(reprise_evictor* evictor, const reprise_cache_item* item,
                            reprise_error* error);
  /* It went for another reason: superseded, too old, damaged, or deleted by someone else. */
  reprise_status (*removed)(reprise_evictor* evictor, const reprise_cache_item* item,
                            reprise_error* error);
  /* Some of the turn's items may still follow. A turn that left nothing may have no end. */
  reprise_status (*ended)(reprise_evictor* evictor, const reprise_turn_end* end,
                          reprise_error* error);
  /* Sets *key to the item that is to go, and is asked again until there is room. The key of the
   * incoming item declines to admit that. With 0, as it starts, the lowest rank goes. */
  reprise_status (*victim)(reprise_evictor* evictor, const reprise_shortage* shortage,
                           uint64_t* key, reprise_error* error);
} reprise_policy;

#ifdef __cplusplus
}
#endif
#endif
