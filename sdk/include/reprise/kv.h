/* A KV quantizer decides how attention's keys and values are held: it encodes and decodes rows,
 * each the key or the value of one head for one token.
 *
 * A plain one treats all rows alike. A layered one has `choose`: it is told what rows there are,
 * and names a plain one for each sort. */
#ifndef REPRISE_KV_H
#define REPRISE_KV_H

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REPRISE_KV_INTERFACE "reprise.kv-quantizer/1"

/* GGUF's block layouts. A backend may read these itself, without calling `decode`. */
#define REPRISE_KV_LAYOUT_Q8_0 "q8_0"
#define REPRISE_KV_LAYOUT_Q4_0 "q4_0"

enum {
  REPRISE_KV_KEYS = 0,
  REPRISE_KV_VALUES = 1,
  REPRISE_KV_LATENTS = 2 /* the rows of latent_attention, each a key and a value at once */
};

/* The keys or the values of one layer. Layers that share them have those of the first. The keys of
 * a select node are never quantized. A drafter's model counts its own layers. */
typedef struct reprise_kv_rows {
  size_t size;
  int32_t kind;
  int32_t layer;        /* from 0; -1 for attention outside the layers */
  uint64_t layer_count; /* one more than the graph's last layer, of whatever sort that is */
} reprise_kv_rows;

typedef struct reprise_kv_quantizer {
  size_t size;
  void* context;
  const char* layout;
  /* Changes whenever `encode` would give other bytes, so that cached pages are not mixed. */
  uint32_t revision;
  uint32_t block_values; /* a head holds whole blocks */
  uint32_t block_bytes;
  /* If not 0, the backend first rotates rows by a Hadamard matrix, and queries (for keys) or
   * results (for values) to match. That spreads the few large values of a row, which would
   * otherwise set its scales. */
  int32_t rotate;
  /* Any thread, also several at once. The result depends on the row alone. */
  void (*encode)(const struct reprise_kv_quantizer* quantizer, const float* row, size_t count,
                 void* blocks);
  void (*decode)(const struct reprise_kv_quantizer* quantizer, const void* blocks, size_t count,
                 float* row);
  /* NULL in a plain one. A layered one has only this, `layout` and `revision`, which then name the
   * whole scheme. Any thread. Sets `chosen` to a plain quantizer that is valid as long as this one,
   * or to NULL for 16 bits, and always to the same for the same rows. REPRISE_UNSUPPORTED, with the
   * reason, for rows that it will not hold. */
  reprise_status (*choose)(const struct reprise_kv_quantizer* quantizer,
                           const reprise_kv_rows* rows, const struct reprise_kv_quantizer** chosen,
                           reprise_error* error);
} reprise_kv_quantizer;

#ifdef __cplusplus
}
#endif
#endif
