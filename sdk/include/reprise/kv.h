/* A KV quantizer decides how attention's keys and values are held: it encodes and decodes rows,
 * each the key or the value of one head for one token. */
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

typedef struct reprise_kv_quantizer {
  size_t size;
  void* context;
  const char* layout;
  /* Changes whenever `encode` would give other bytes, so that cached pages are not mixed. */
  uint32_t revision;
  uint32_t block_values; /* a head holds whole blocks */
  uint32_t block_bytes;
  /* If not 0, the backend first rotates rows by a Hadamard matrix, and queries and results to
   * match. That spreads the few large values of a row, which would otherwise set its scales. */
  int32_t rotate;
  /* Any thread, also several at once. The result depends on the row alone. */
  void (*encode)(const struct reprise_kv_quantizer* quantizer, const float* row, size_t count,
                 void* blocks);
  void (*decode)(const struct reprise_kv_quantizer* quantizer, const void* blocks, size_t count,
                 float* row);
} reprise_kv_quantizer;

#ifdef __cplusplus
}
#endif
#endif
