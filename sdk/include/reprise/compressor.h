/* A history compressor decides what to leave out of a long conversation: byte ranges of its texts,
 * and whole turns. It never sees or rewrites anything else, so tool definitions, pictures and the
 * structure of tool calls pass through.
 *
 * The host folds over a conversation from its start. A step is each place where a reply was, or now
 * is, asked for. At the first step whose prompt is longer than `high_water`, it shows `compress`
 * the messages up to that step, and no later one. That is an epoch. The host stores the result, and
 * applies it to every request that starts with those messages, without asking again.
 *
 * Later releases may add roles and kinds of fields; a compressor treats those as it sees fit. */
#ifndef REPRISE_COMPRESSOR_H
#define REPRISE_COMPRESSOR_H

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REPRISE_COMPRESSOR_INTERFACE "reprise.compressor/1"

typedef struct reprise_editor reprise_editor; /* a compressor with its options read */

/* The bytes from `begin` up to `end` give way to `mark`, which tells the model so. */
typedef struct reprise_cut {
  size_t size;
  size_t begin;
  size_t end;
  const char* mark;
} reprise_cut;

enum {
  REPRISE_FIELD_CONTENT = 0,
  REPRISE_FIELD_REASONING = 1,
  REPRISE_FIELD_ARGUMENT = 2 /* one string among a tool call's arguments, without its escapes */
};

typedef struct reprise_field {
  size_t size;
  int32_t kind;
  const char* text; /* whole, as the client sent it; it may hold zero bytes */
  size_t length;
  const reprise_cut* const* cuts; /* those of earlier epochs, in order */
  size_t cut_count;
} reprise_field;

enum {
  REPRISE_ROLE_SYSTEM = 0,
  REPRISE_ROLE_USER = 1,
  REPRISE_ROLE_ASSISTANT = 2,
  REPRISE_ROLE_TOOL = 3
};

typedef struct reprise_message {
  size_t size;
  int32_t role;
  int32_t dropped;      /* by an earlier epoch; it then has no fields */
  uint32_t tokens;      /* that it now takes in the prompt, with the template's own */
  uint32_t attachments; /* its parts that are not text, such as pictures */
  const reprise_field* const* fields;
  size_t field_count;
} reprise_message;

/* A conversation up to one step. Its functions are for the thread that it was given to. What they
 * change shows in the next epoch's history, not in this one. */
typedef struct reprise_history {
  size_t size;
  void* context;
  const reprise_message* const* messages;
  size_t message_count;
  uint32_t tokens; /* the prompt's length now */

  /* With the tokenizer of the model that is served. */
  uint32_t (*count_tokens)(const struct reprise_history* history, const char* text, size_t length);
  /* Replaces all of a field's cuts. It fails for a system or a dropped message, and for cuts that
   * are empty, out of order, unmarked or within a character. */
  reprise_status (*cut)(const struct reprise_history* history, size_t message, size_t field,
                        const reprise_cut* const* cuts, size_t count, reprise_error* error);
  /* Drops the messages from `first` up to `end`; the host marks the gap. Both must start a turn:
   * they are the assistant's, and the message before each is not. */
  reprise_status (*drop)(const struct reprise_history* history, size_t first, size_t end,
                         reprise_error* error);
  /* One line for the reply's warnings. */
  void (*warn)(const struct reprise_history* history, const char* line);
  /* Whether the call should return now; an epoch is then discarded. Ask between pieces of work. */
  int32_t (*interrupted)(const struct reprise_history* history);
  /* Stands for the conversation's owner and salt. Use what you keep of one history only for others
   * with the same number: a quick answer would tell one owner that another has sent a text. */
  uint64_t partition;
} reprise_history;

/* What an epoch did, for people. Allocated by the host. */
typedef struct reprise_epoch {
  size_t size;
  char method[32];
} reprise_epoch;

/* Memory to set aside. Allocated by the host. */
typedef struct reprise_compressor_needs {
  size_t size;
  uint64_t heap_bytes;  /* that it allocates itself */
  uint64_t model_bytes; /* that the models which it loads take at one time; see models.h */
  char device[256];     /* theirs, as reprise_model_facts names it */
} reprise_compressor_needs;

typedef struct reprise_compressor {
  size_t size;
  void* context;

  /* Main thread, before memory is planned: the time to ask the host for a model. */
  reprise_status (*open)(const struct reprise_compressor* compressor, const reprise_host* host,
                         reprise_editor** editor, reprise_error* error);
  /* Main thread, after all other calls have returned. */
  void (*close)(reprise_editor* editor);
  /* Main thread. If that device has no room beside the served model, it is asked once more, with
   * `crowded` not 0, and may move its models. What still does not fit stops the server's start. */
  reprise_status (*needs)(reprise_editor* editor, int32_t crowded, reprise_compressor_needs* needs,
                          reprise_error* error);
  /* Main thread, after the plan and before all that follows. `context` is in tokens. */
  reprise_status (*start)(reprise_editor* editor, uint32_t context, reprise_error* error);

  /* Any thread, also several at once, as is all that follows.
   * The longest prompt that needs no epoch. `settled` is its length after the last one, or 0. */
  uint32_t (*high_water)(const reprise_editor* editor, uint32_t settled);
  /* One epoch. If it fails, none of its changes are made, and the reply warns. */
  reprise_status (*compress)(reprise_editor* editor, const reprise_history* history,
                             reprise_epoch* epoch, reprise_error* error);
  /* While the server is idle: work that a later epoch would need. It can change nothing, and its
   * messages have no token counts. May be NULL. */
  reprise_status (*prepare)(reprise_editor* editor, const reprise_history* history,
                            reprise_error* error);
} reprise_compressor;

#ifdef __cplusplus
}
#endif
#endif
