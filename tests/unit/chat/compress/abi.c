/* The header compiles as C, and no field of its has moved. A new field adds a line here. */
#include <reprise/compressor.h>

#define AT(type, field, offset) \
  _Static_assert(offsetof(reprise_##type, field) == (offset), #type "." #field " has moved")

AT(cut, size, 0);
AT(cut, begin, 8);
AT(cut, end, 16);
AT(cut, mark, 24);

AT(field, size, 0);
AT(field, kind, 8);
AT(field, text, 16);
AT(field, length, 24);
AT(field, cuts, 32);
AT(field, cut_count, 40);

AT(message, size, 0);
AT(message, role, 8);
AT(message, dropped, 12);
AT(message, tokens, 16);
AT(message, attachments, 20);
AT(message, fields, 24);
AT(message, field_count, 32);

AT(history, size, 0);
AT(history, context, 8);
AT(history, messages, 16);
AT(history, message_count, 24);
AT(history, tokens, 32);
AT(history, count_tokens, 40);
AT(history, cut, 48);
AT(history, drop, 56);
AT(history, warn, 64);
AT(history, interrupted, 72);

AT(epoch, size, 0);
AT(epoch, method, 8);

AT(compressor_needs, size, 0);
AT(compressor_needs, heap_bytes, 8);
AT(compressor_needs, model_bytes, 16);
AT(compressor_needs, device, 24);

AT(compressor, size, 0);
AT(compressor, context, 8);
AT(compressor, open, 16);
AT(compressor, close, 24);
AT(compressor, needs, 32);
AT(compressor, start, 40);
AT(compressor, high_water, 48);
AT(compressor, compress, 56);
AT(compressor, prepare, 64);
