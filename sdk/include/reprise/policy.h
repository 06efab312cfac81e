/* A cache policy ranks what the host may evict, chooses where optional resume points go, and
 * decides what each tier admits. Whatever it says, the host keeps a page while something depends
 * on it, and a conversation's newest two resume points longest.
 *
 * Later releases may add kinds of items and places; a policy treats those as it sees fit. */
#ifndef REPRISE_POLICY_H
#define REPRISE_POLICY_H

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REPRISE_POLICY_INTERFACE "reprise.cache-policy/1"

typedef struct reprise_rules reprise_rules; /* a policy with its options read */

enum { REPRISE_ITEM_PAGE = 0, REPRISE_ITEM_RESUME_POINT = 1, REPRISE_ITEM_RECORD = 2 };

typedef struct reprise_cache_item {
  size_t size;
  int32_t kind;
  uint32_t tokens; /* how many would have to be read again without it */
  uint32_t end;    /* the position that it reaches */
  uint32_t uses;   /* that this process has seen */
  uint64_t bytes;
  double last_used; /* in seconds; all items that are compared are on one clock */
} reprise_cache_item;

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

  /* Any thread, also several at once, as is all that follows. None of it may block.
   * The lowest goes first. The host keeps a rank until the item changes. */
  double (*rank)(const reprise_rules* rules, const reprise_cache_item* item);
  /* Sets wanted[i], which starts as 0, to 1 for each of a conversation's places, given in order,
   * that should have a resume point. It is asked again each turn. A point that is no longer wanted
   * may go; one that was passed over cannot be had later without reading tokens again. */
  void (*choose)(const reprise_rules* rules, const reprise_place* const* places, size_t count,
                 uint8_t* wanted);
  /* Whether the item is written to the tier. If not, what depends on it stays out as well. */
  int32_t (*admits)(const reprise_rules* rules, const reprise_policy_tier* tier,
                    const reprise_cache_item* item);
} reprise_policy;

#ifdef __cplusplus
}
#endif
#endif
