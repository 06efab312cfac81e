/* A tokenizer turns text into token ids, and says which bytes each id stands for.
 *
 * The host offers a checkpoint to each tokenizer plugin in turn, those of plugins.path before the
 * shipped ones, and uses the first that opens it. The chat template, the sampling defaults and the
 * end tokens that the checkpoint lists are the host's to read.
 *
 * A control token, such as the one that ends a turn, has a meaning that only the template may give
 * to a prompt. The host marks the bytes that came from a client as literal, and those never make a
 * control token: not by their spelling, not after normalization, and not through a merge.
 *
 * Texts, pieces and the strings of a checkpoint come with their length. They may hold zero bytes,
 * need not end in one, and need not be valid UTF-8. */
#ifndef REPRISE_TOKENIZER_H
#define REPRISE_TOKENIZER_H

#include "family.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REPRISE_TOKENIZER_INTERFACE "reprise.tokenizer/1"

/* The host refuses a vocabulary with more ids than this. */
#define REPRISE_TOKENIZER_MAX_TOKENS (1U << 21)

/* A value in a JSON file that the host has parsed. */
typedef struct reprise_json_node reprise_json_node;

enum {
  REPRISE_JSON_NULL = 0,
  REPRISE_JSON_BOOLEAN = 1,
  REPRISE_JSON_NUMBER = 2,
  REPRISE_JSON_STRING = 3,
  REPRISE_JSON_ARRAY = 4,
  REPRISE_JSON_OBJECT = 5
};

/* What a JSON value holds. Allocated by the plugin. */
typedef struct reprise_json_facts {
  size_t size;
  int32_t kind;
  double number;    /* a number's value, or 0 or 1 for a boolean */
  const char* text; /* a string's bytes */
  size_t count;     /* the bytes of a string, the items of an array or the members of an object */
} reprise_json_facts;

enum { REPRISE_KEY_ABSENT = 0, REPRISE_KEY_NUMBERS = 1, REPRISE_KEY_TEXTS = 2 };

/* A checkpoint as a tokenizer reads it. Its functions are for the thread that calls `open`, and all
 * that they give is valid until `open` returns. They hand out the host's own data without a copy,
 * and a file is parsed once, however many plugins ask for it. */
typedef struct reprise_tokenizer_source {
  size_t size;
  int32_t format;           /* REPRISE_FORMAT_GGUF or REPRISE_FORMAT_HUGGING_FACE */
  const char* architecture; /* "general.architecture" or "model_type" */
  const char* path;         /* of the file or folder, for messages only */
  void* context;

  /* Keys are GGUF's own, or the paths of config.json joined by dots. Each holds a list: a single
   * value is a list of one, and a boolean is 0 or 1. Returns a REPRISE_KEY_* value, and sets
   * `count` to the length of the list. */
  int32_t (*find_key)(const struct reprise_tokenizer_source* source, const char* key,
                      size_t* count);
  /* The list of a key that holds numbers. */
  const double* (*numbers)(const struct reprise_tokenizer_source* source, const char* key);
  /* For a key that holds texts, fills the two arrays, each of which has room for all of them. */
  void (*texts)(const struct reprise_tokenizer_source* source, const char* key, const char** starts,
                size_t* lengths);

  /* Whether the folder has a file, named by its path within the folder. A GGUF file has none. */
  int32_t (*has_file)(const struct reprise_tokenizer_source* source, const char* name);
  /* Gives a file's bytes. It fails for a file that is absent, is over 64 MiB or is what a failed
   * download leaves behind; the plugin should pass that message on. */
  reprise_status (*read_file)(const struct reprise_tokenizer_source* source, const char* name,
                              const char** bytes, size_t* length, reprise_error* error);
  /* Gives the object that a file holds. It fails where `read_file` does, and for bad JSON. */
  reprise_status (*read_json)(const struct reprise_tokenizer_source* source, const char* name,
                              const reprise_json_node** root, reprise_error* error);
  void (*json_facts)(const reprise_json_node* node, reprise_json_facts* facts);
  /* Gives an array's item or an object's member in constant time, and NULL if there is none at
   * `index`. Members are in the file's order. A member's name goes to `name`; an item's is empty.
   */
  const reprise_json_node* (*json_item)(const reprise_json_node* node, size_t index,
                                        const char** name, size_t* name_length);
} reprise_tokenizer_source;

/* A tokenizer that has read one checkpoint's vocabulary. */
typedef struct reprise_text_encoder reprise_text_encoder;

/* What the host needs to know of a vocabulary. Allocated by the host, with `unknown` at -1 and all
 * else zero. The lists stay valid until `close`, and every id in them is below `token_count`. */
typedef struct reprise_tokenizer_facts {
  size_t size;
  uint32_t token_count; /* one more than the highest id */
  /* The token for what the vocabulary cannot spell, or -1. It is the one control token that literal
   * bytes may give. */
  int32_t unknown;
  /* 0 promises that the pieces of a text's tokens spell that text again, but for Unicode
   * normalization, bytes that the vocabulary lacks, and white space that an added token takes in.
   * A tokenizer that folds case, or adds or drops spaces, sets 1. */
  int32_t is_lossy;
  /* A shipped plugin raises this when it gives other ids for a text than it did in a release, so
   * that stored conversations are tokenized again. For other plugins the host sees to that. */
  uint32_t revision;
  uint64_t memory_bytes; /* the most that the encoder holds between calls */
  /* What the model expects before a text that no template has framed, such as a start token. */
  const int32_t* prefix;
  size_t prefix_count;
  /* What the model expects after a whole text that it is not to continue. */
  const int32_t* suffix;
  size_t suffix_count;
  /* Tokens that end a reply although the checkpoint may not list them. */
  const int32_t* end_tokens;
  size_t end_token_count;
} reprise_tokenizer_facts;

/* A text to encode, and where its tokens go. It may be a whole prompt or any part of one. */
typedef struct reprise_tokenizer_input {
  size_t size;
  const char* text;
  /* A byte for each of the text's, which is 1 if that is literal and otherwise 0. A control token's
   * spelling that includes a literal byte is plain text. */
  const char* literal;
  size_t length;
  void* context;
  /* Appends tokens to the result. It may be called any number of times before `encode` returns,
   * from the thread that runs it. If it fails, so does `encode`, whatever that returns. */
  reprise_status (*emit)(const struct reprise_tokenizer_input* input, const int32_t* tokens,
                         size_t count);
} reprise_tokenizer_input;

enum { REPRISE_TOKEN_CONTROL = 1 };

typedef struct reprise_tokenizer {
  size_t size;
  void* context;

  /* Main thread. REPRISE_UNSUPPORTED, with the reason, passes the checkpoint on to the next plugin:
   * it is the answer for every vocabulary of another kind, and for a checkpoint that has none. Any
   * other failure stops the start, and is for a vocabulary of this plugin's kind that is damaged.
   * Several encoders may be open at once. */
  reprise_status (*open)(const struct reprise_tokenizer* tokenizer, const reprise_host* host,
                         const reprise_tokenizer_source* source, reprise_text_encoder** encoder,
                         reprise_error* error);
  /* Any thread, after all other calls on the encoder have returned. */
  void (*close)(reprise_text_encoder* encoder);

  /* Any thread, also several at once, as is all that follows. */
  void (*facts)(const reprise_text_encoder* encoder, reprise_tokenizer_facts* facts);
  /* Gives the bytes that a token adds to a text, or a control token's spelling, and sets `flags` to
   * REPRISE_TOKEN_* bits. A reply is its tokens' pieces, joined, so a piece has a space where the
   * file spells a stand-in for one, and may be a part of a character. An unused id has no bytes.
   * The host asks once for each id below `token_count`, and uses the pointer until `close`. */
  const char* (*piece)(const reprise_text_encoder* encoder, int32_t token, size_t* length,
                       uint32_t* flags);
  /* Gives the token that the checkpoint's files spell in this way, or -1. It need not be fast. */
  int32_t (*find_token)(const reprise_text_encoder* encoder, const char* spelling, size_t length);
  /* Emits the tokens of any bytes, with no prefix or suffix. A control token's spelling that has no
   * literal byte gives that token. The result depends on the input alone. Clients choose the text,
   * so the time must stay close to linear in its length. The memory plan allows 32 bytes for each
   * byte of a request's text, for parsing, rendering and encoding together. */
  reprise_status (*encode)(const reprise_text_encoder* encoder,
                           const reprise_tokenizer_input* input, reprise_error* error);
} reprise_tokenizer;

#ifdef __cplusplus
}
#endif
#endif
