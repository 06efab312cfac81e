/* tokenizer.h compiles as C, no field of it has moved, and no struct ends in padding. */
#include <reprise/tokenizer.h>

#define AT(type, field, offset) \
  _Static_assert(offsetof(reprise_##type, field) == (offset), #type "." #field " has moved")
#define ENDS_WITH(type, field)                                                            \
  _Static_assert(offsetof(reprise_##type, field) + sizeof(((reprise_##type*)0)->field) == \
                     sizeof(reprise_##type),                                              \
                 #type " does not end with " #field)

AT(json_facts, size, 0);
AT(json_facts, kind, 8);
AT(json_facts, number, 16);
AT(json_facts, text, 24);
AT(json_facts, count, 32);
ENDS_WITH(json_facts, count);

AT(tokenizer_source, size, 0);
AT(tokenizer_source, format, 8);
AT(tokenizer_source, architecture, 16);
AT(tokenizer_source, path, 24);
AT(tokenizer_source, context, 32);
AT(tokenizer_source, find_key, 40);
AT(tokenizer_source, numbers, 48);
AT(tokenizer_source, texts, 56);
AT(tokenizer_source, has_file, 64);
AT(tokenizer_source, read_file, 72);
AT(tokenizer_source, read_json, 80);
AT(tokenizer_source, json_facts, 88);
AT(tokenizer_source, json_item, 96);
ENDS_WITH(tokenizer_source, json_item);

AT(tokenizer_facts, size, 0);
AT(tokenizer_facts, token_count, 8);
AT(tokenizer_facts, unknown, 12);
AT(tokenizer_facts, is_lossy, 16);
AT(tokenizer_facts, revision, 20);
AT(tokenizer_facts, memory_bytes, 24);
AT(tokenizer_facts, prefix, 32);
AT(tokenizer_facts, prefix_count, 40);
AT(tokenizer_facts, suffix, 48);
AT(tokenizer_facts, suffix_count, 56);
AT(tokenizer_facts, end_tokens, 64);
AT(tokenizer_facts, end_token_count, 72);
ENDS_WITH(tokenizer_facts, end_token_count);

AT(tokenizer_input, size, 0);
AT(tokenizer_input, text, 8);
AT(tokenizer_input, literal, 16);
AT(tokenizer_input, length, 24);
AT(tokenizer_input, context, 32);
AT(tokenizer_input, emit, 40);
ENDS_WITH(tokenizer_input, emit);

AT(tokenizer, size, 0);
AT(tokenizer, context, 8);
AT(tokenizer, open, 16);
AT(tokenizer, close, 24);
AT(tokenizer, facts, 32);
AT(tokenizer, piece, 40);
AT(tokenizer, find_token, 48);
AT(tokenizer, encode, 56);
ENDS_WITH(tokenizer, encode);
