/* What every Reprise plugin exports, and what the host offers in return.
 *
 * Rules for all headers of the SDK:
 *  - A struct starts with its size in bytes, set by whoever allocates it, and grows only at its
 *    end. Neither side touches a field beyond that size. Lists of structs are lists of pointers.
 *  - Whoever allocates frees. A pointer is valid for the call, unless its comment says otherwise.
 *  - Strings are UTF-8 and end in a zero byte. No exception leaves a function.
 *  - "Main thread" calls never overlap one another.
 *
 * How the ABI changes:
 *  - A field that is appended means, at zero, what the struct meant without it. So a reader takes
 *    a field beyond the size as zero, and ignores what follows the fields that it knows. This holds
 *    between two plugins as well, where no host stands in between. C code asks REPRISE_HAS;
 *    sized.hpp does it for C++.
 *  - No struct ends in padding, because a field that took its place would not change the size. A
 *    field named `padding` fills such a gap. Released binaries leave it unset, so it is never read
 *    and never given a meaning.
 *  - Where a meaning has to change, the revision in the interface's id is raised. The host keeps no
 *    adapter for the old one.
 */
#ifndef REPRISE_PLUGIN_H
#define REPRISE_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The revision of this header. The host skips a plugin that was built against a later one. */
#define REPRISE_ABI 1

/* The least size of a struct that has `field`. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a type. */
#define REPRISE_END_OF(Struct, field) (offsetof(Struct, field) + sizeof(((Struct*)NULL)->field))
/* Whether the struct at `pointer` is long enough to have `field`. */
#define REPRISE_HAS(pointer, Struct, field) ((pointer)->size >= REPRISE_END_OF(Struct, field))

typedef int32_t reprise_status;
enum {
  REPRISE_OK = 0,
  REPRISE_FAILED = 1,      /* bad input, or a fault */
  REPRISE_UNSUPPORTED = 2, /* a valid request that this plugin does not serve */
  REPRISE_FULL = 3         /* no room now; nothing has changed */
};

/* Allocated by the caller. A call that fails writes one line: the cause and the way out. */
typedef struct reprise_error {
  size_t size;
  char message[1024];
} reprise_error;

/* Valid until the process ends; there is one for each plugin. */
typedef struct reprise_host {
  size_t size;
  void* context;
  /* Any thread. The host's table for an interface id, or NULL. */
  const void* (*find_interface)(const struct reprise_host* host, const char* id);
} reprise_host;

#define REPRISE_LOG_INTERFACE "reprise.log/1"
enum { REPRISE_LOG_DEBUG = 0, REPRISE_LOG_INFO = 1, REPRISE_LOG_WARNING = 2 };
typedef struct reprise_log {
  size_t size;
  /* Any thread. */
  void (*write)(const reprise_host* host, int32_t level, const char* line);
} reprise_log;

#define REPRISE_OPTIONS_INTERFACE "reprise.options/1"
typedef struct reprise_options {
  size_t size;
  /* Any thread. The validated value of a declared option, or NULL for any other name. Booleans
   * read "true" or "false"; integers and sizes (in bytes) are decimal. Valid as long as `host`. */
  const char* (*get)(const reprise_host* host, const char* name);
} reprise_options;

enum {
  REPRISE_OPTION_BOOLEAN = 0,
  REPRISE_OPTION_INTEGER = 1,
  REPRISE_OPTION_NUMBER = 2,
  REPRISE_OPTION_STRING = 3,
  REPRISE_OPTION_SIZE = 4,
  REPRISE_OPTION_SIZE_OR_AUTO = 5, /* reads as a size, or "auto" */
  REPRISE_OPTION_PATH = 6,         /* reads as an absolute path, or is empty */
  REPRISE_OPTION_SECRET = 7        /* a string that the host never shows */
};

/* A setting that users write as plugin.<plugin name>.<name>. */
typedef struct reprise_option {
  size_t size;
  const char* name;
  int32_t type;
  const char* default_value;
  const char* help;           /* one line */
  const char* const* choices; /* the allowed strings, ended by NULL; NULL allows any */
  double minimum;             /* bounds of an integer or a number; equal bounds allow any */
  double maximum;
} reprise_option;

/* A probe's answer. Allocated by the host. */
typedef struct reprise_verdict {
  size_t size;
  int32_t usable;
  int32_t priority; /* "auto" takes the highest: 0 suits a CPU; below 0 is never taken */
  char detail[512]; /* what was found, or why the plugin cannot run and the way out */
  int64_t absent; /* 1 if it is unusable as the machine has no such device; "auto" then is silent */
} reprise_verdict;

/* The descriptor. It and all that it points to stay valid: plugins are never unloaded. */
typedef struct reprise_plugin {
  size_t size;
  uint32_t abi;     /* REPRISE_ABI */
  const char* name; /* lower-case letters, digits, "-" and "_" */
  const char* version;
  const char* summary;
  const reprise_option* const* options;
  size_t option_count;
  void* context;
  /* Main thread. Says whether the plugin can run here with its options. Holds nothing after. */
  void (*probe)(const struct reprise_plugin* plugin, const reprise_host* host,
                reprise_verdict* verdict);
  /* Any thread. The plugin's table for an interface id, or NULL. */
  const void* (*find_interface)(const struct reprise_plugin* plugin, const char* id);
} reprise_plugin;

#define REPRISE_ENTRY_SYMBOL "reprise_plugin_entry"

/* The one symbol that a plugin exports. Main thread. NULL if the plugin failed to set itself up. */
__attribute__((visibility("default"))) const reprise_plugin* reprise_plugin_entry(void);

#ifdef __cplusplus
}
#endif
#endif
