/* A reply format says how a model spells its reasoning, its text and its tool calls.
 *
 * Most formats only describe their syntax, as a table of markers. From that one description the
 * host reads replies, constrains them to a schema or a forced call, and knows them again when a
 * client sends them back. A format whose syntax fits no table brings a reader of its own.
 *
 * When it loads a chat template, the host renders a few trial conversations and shows them to every
 * format. It takes the one that fits best, or the one that model.reply_format names. If none fits,
 * calls cannot be read: a forced one is refused, and a reply that makes one is an error.
 *
 * A marker is text, and the model may spell it in any tokens, unless it is listed under `tokens`.
 * A control token shows in a reply only if it is a part of a marker or is listed there. */
#ifndef REPRISE_REPLY_FORMAT_H
#define REPRISE_REPLY_FORMAT_H

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REPRISE_REPLY_FORMAT_INTERFACE "reprise.reply-format/1"

/* The words of the trials. The one tool has one parameter, which is a string. */
#define REPRISE_TRIAL_TOOL "probe_tool"
#define REPRISE_TRIAL_KEY "place"
#define REPRISE_TRIAL_VALUE "ProbeArgument"
#define REPRISE_TRIAL_TEXT "ProbeAnswer"
#define REPRISE_TRIAL_REASONING "ProbeThought"

/* What the template writes after the words of a user's question, with control tokens spelled out.
 * A trial that the template refuses is empty. Results follow the calls. */
typedef struct reprise_reply_trials {
  size_t size;
  const char* header;        /* when the model is to reply */
  const char* one_call;      /* a reply that is one call */
  const char* two_calls;     /* a reply that makes that call twice */
  const char* text_and_call; /* a reply that has text, and then the call */
  const char* reasoning;     /* a reply that has reasoning, and then text */
} reprise_reply_trials;

/* The bodies of a call that the host can read and constrain. A call is written as
 *
 *     before_name NAME after_name ARGUMENTS after_arguments
 */
enum {
  /* The call is one JSON object, such as {"name": "NAME", "arguments": {...}}, so the three texts
   * hold its braces and its two keys. The members are read in any order, also under "function".
   * This is the only body that can do without `open`: the call then has to start the answer. */
  REPRISE_CALL_JSON_OBJECT = 1,
  /* The name is bare, and ARGUMENTS is a JSON object. If `after_name` is blank, which needs
   * `quote`, the name ends at the object's brace. */
  REPRISE_CALL_NAME_THEN_JSON = 2,
  /* ARGUMENTS is `before_key KEY after_key VALUE after_value`, any number of times. A VALUE is a
   * string as it is, without quotes or escapes, or any other type as JSON. None of those three
   * texts may be blank, nor may `close`. If `after_name` is blank, the name ends at the next tag.
   */
  REPRISE_CALL_TAGGED = 3
};

/* Mistakes of a model that the host's reader may forgive. It always forgives values that have only
 * one meaning (single quotes, "5" for a number), other white space, and a missing `close`. */
enum {
  /* A call to an offered tool counts without `open`, at the start of a line or as all of the
   * answer, also in a code fence or between other tags. */
  REPRISE_CALL_MAY_LACK_MARKERS = 1,
  /* The model also writes `open` when it only speaks of calls. In Markdown code, in a quotation,
   * and within a sentence that goes on, the marker is then text. */
  REPRISE_CALL_MAY_BE_QUOTED = 2
};

/* The texts are exactly the template's, with its white space. NULL is an empty text or list. */
typedef struct reprise_call_syntax {
  size_t size;
  int32_t body;
  uint32_t leniencies;
  const char* open;  /* the marker that `before_name` starts with */
  const char* close; /* the marker that `after_arguments` ends with, if there is one */
  const char* before_name;
  const char* after_name;
  const char* before_key;
  const char* after_key;
  const char* after_value;
  const char* after_arguments;
  const char* after_content; /* the white space between a reply's text and its first call */
  /* For REPRISE_CALL_JSON_OBJECT: other keys under which arguments are read, ended by NULL. */
  const char* const* argument_keys;
  uint64_t most_calls; /* 1 if the template shows only one call in a message; 0 for any number */
  /* For REPRISE_CALL_NAME_THEN_JSON, or empty: one of `tokens`, which stands on both sides of a
   * string. A string then has no escapes, and a key needs no quotes. */
  const char* quote;
  /* For REPRISE_CALL_TAGGED with `has_reader`, or both empty: a call is a message whose header
   * names the tool too, so `before_recipient NAME after_recipient` comes before `before_name`. */
  const char* before_recipient;
  const char* after_recipient;
} reprise_call_syntax;

/* A reply is [before_reasoning REASONING after_reasoning] and then text and calls. NULL is an empty
 * text or list, and each list is ended by NULL. */
typedef struct reprise_reply_syntax {
  size_t size;
  /* 0 if the trials do not show this format; the rest is then its usual spelling, for a user who
   * names it. The highest fit is taken, and of equals the plugin that was found first. The shipped
   * formats give 1. */
  int32_t fit;
  /* Nonzero: the plugin's own reader reads these replies. `calls` then serves only the grammar
   * and REPRISE_REPLY_PART_CALL_MARKUP. */
  int32_t has_reader;
  /* NULL, which needs `has_reader`, declines to have calls constrained. The host then refuses a
   * request that forces a call, and checks a call to a strict tool once it is whole. */
  const reprise_call_syntax* calls;
  /* Or NULL. A call with another body, which is JSON_OBJECT or TAGGED, that the model also writes.
   * It is read between the markers of `calls`, which must have a `close`, and is never forced. */
  const reprise_call_syntax* other_calls;
  /* Both or neither. Without them the host looks for a pair such as <x> and </x> around reasoning
   * in the trial, and else takes <think> and </think>. Less their white space, they are the
   * markers. */
  const char* before_reasoning;
  const char* after_reasoning;
  /* Only with `has_reader`: what opens the text, where that has a header of its own. The host
   * writes it before an answer that has a schema, and before text that the model is to continue.
   * If `after_reasoning` starts with one of `tokens`, it is taken to stand between any two
   * messages, and a reply that is constrained has only the headers that this description spells. */
  const char* before_text;
  /* Spellings that count, in the texts above and for the plugin's reader, only as the one token
   * that the vocabulary has for each. The same characters in other tokens are text. None may start
   * another. If the vocabulary has no such token, the host's reader takes the characters; but a
   * format with a reader or a `quote` is passed over, or refused if the user has named it. */
  const char* const* tokens;
  /* Tokens that end a turn, beside the model's own and the one with which the template closes a
   * reply. One that the vocabulary lacks is passed over. One of `tokens` in `after_reasoning`
   * never ends a turn, whatever the model's files say. */
  const char* const* end_tokens;
  /* The template's variables that switch reasoning on and off, and that take an effort such as
   * "low". The host tries these first, and then the usual names. It finds by trial which efforts
   * the template takes. */
  const char* switch_variable;
  const char* effort_variable;
  /* The key of a message under which the template looks for earlier reasoning. Without it the host
   * tries reasoning_content, reasoning and thinking, a part of the content, and a think block. */
  const char* reasoning_key;
} reprise_reply_syntax;

typedef struct reprise_syntax_sink {
  size_t size;
  void* context;
  /* Copies all of it. */
  void (*take)(const struct reprise_syntax_sink* sink, const reprise_reply_syntax* syntax);
} reprise_syntax_sink;

/* All that follows, up to the table, is only for a format with a reader of its own. */

typedef struct reprise_reply_reader reprise_reply_reader; /* reads one reply */

/* Where the prompt leaves the model. */
enum {
  REPRISE_REPLY_AT_START = 0,
  REPRISE_REPLY_IN_REASONING = 1,   /* it has written `before_reasoning` */
  REPRISE_REPLY_AFTER_REASONING = 2 /* it has written `after_reasoning` too */
};

typedef struct reprise_reply_setup {
  size_t size;
  /* The tools that may be called, each as {"function": {"name": ..., "parameters": {...}}}. */
  const char* const* tools;
  uint32_t tool_count;
  int32_t start;
} reprise_reply_setup;

/* One of the description's `tokens`, or else one character of text. Other tokens do not end where
 * characters do, so a reader never sees them, and how a text was split cannot change its result. */
typedef struct reprise_reply_piece {
  size_t size;
  int32_t token; /* its id; -1 for text */
  uint32_t length;
  const char* text; /* `length` bytes of UTF-8, with no zero byte after them */
} reprise_reply_piece;

/* Reasoning comes first. Between a call's start and its end come only its arguments. */
enum {
  REPRISE_REPLY_PART_REASONING = 0,
  REPRISE_REPLY_PART_TEXT = 1,
  REPRISE_REPLY_PART_CALL_START = 2, /* the tool's whole name, of 1 to 256 bytes */
  /* Fragments that join to a JSON object. The host forgives what it does in its own readers. */
  REPRISE_REPLY_PART_CALL_ARGUMENTS = 3,
  REPRISE_REPLY_PART_CALL_END = 4,
  /* It was cut off or went wrong. Its text must follow as text. */
  REPRISE_REPLY_PART_CALL_ABANDONED = 5,
  REPRISE_REPLY_PART_WARNING = 6, /* one line for the client and the log; it may come anywhere */
  /* In the place of a start and arguments: fragments of calls as `calls` spells them from
   * `before_name` on, with none of `tokens`. The host reads them, and itself gives as text what is
   * no call. CALL_END follows the last fragment, or CALL_ABANDONED if the reply was cut off. */
  REPRISE_REPLY_PART_CALL_MARKUP = 7
};

typedef struct reprise_part_sink {
  size_t size;
  void* context;
  /* `text` is whole characters. Returns 0 if the host does not take the call: at its start, if the
   * tool may not be called now; at its end, if the arguments are no JSON object or break a strict
   * schema. The call is then over, and the reader must give all that the model wrote for it as
   * text. A part that is out of order fails the request. */
  int32_t (*give)(const struct reprise_part_sink* sink, int32_t kind, const char* text,
                  size_t length);
} reprise_part_sink;

typedef struct reprise_reply_format {
  size_t size;
  void* context;

  /* Main thread. Gives the sink one description, whatever the trials show. One that the host cannot
   * use stops the start, as a failure does. */
  reprise_status (*describe)(const struct reprise_reply_format* format, const reprise_host* host,
                             const reprise_reply_trials* trials, const reprise_syntax_sink* sink,
                             reprise_error* error);

  /* The rest is NULL if no description has `has_reader`. Any thread, also several at once, but one
   * at a time for a reader. A reply may have three readers: for the client, for stop strings and
   * for its constraint. Two of them run between the model's steps, so none may block, and the time
   * for a reply must grow no faster than its length. A failure fails the request. */
  reprise_status (*open_reader)(const struct reprise_reply_format* format, const reprise_host* host,
                                const reprise_reply_setup* setup, reprise_reply_reader** reader,
                                reprise_error* error);
  /* Gives each part as soon as it is sure. Nothing that the model wrote may be lost, but for
   * markers and the white space beside them. A reply that is continued is read from its start. */
  reprise_status (*read)(reprise_reply_reader* reader, const reprise_reply_piece* piece,
                         const reprise_part_sink* sink, reprise_error* error);
  /* Comes last, if at all, and leaves no call open. `cut_off` is 0 if the model ended the reply
   * with an end token, which is not read. */
  reprise_status (*finish)(reprise_reply_reader* reader, int32_t cut_off,
                           const reprise_part_sink* sink, reprise_error* error);
  /* How many of the last bytes that it has read may yet be given as text, other than by abandoning
   * a call. Stop strings count only in text, and the host looks at these bytes once they are
   * decided. */
  size_t (*undecided)(const reprise_reply_reader* reader);
  void (*close_reader)(reprise_reply_reader* reader);
} reprise_reply_format;

#ifdef __cplusplus
}
#endif
#endif
