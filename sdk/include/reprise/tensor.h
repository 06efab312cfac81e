/* A model's weights. The host owns them and hands them out by rows, so that a backend can pack or
 * upload a model piece by piece, and no second copy is ever in memory. */
#ifndef REPRISE_TENSOR_H
#define REPRISE_TENSOR_H

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers and the block layouts are those of GGUF. */
typedef int32_t reprise_type;
enum {
  REPRISE_F32 = 0,
  REPRISE_F16 = 1,
  REPRISE_Q4_0 = 2,
  REPRISE_Q4_1 = 3,
  REPRISE_Q5_0 = 6,
  REPRISE_Q5_1 = 7,
  REPRISE_Q8_0 = 8,
  REPRISE_Q2_K = 10,
  REPRISE_Q3_K = 11,
  REPRISE_Q4_K = 12,
  REPRISE_Q5_K = 13,
  REPRISE_Q6_K = 14,
  REPRISE_IQ2_XXS = 16,
  REPRISE_IQ2_XS = 17,
  REPRISE_IQ3_XXS = 18,
  REPRISE_IQ1_S = 19,
  REPRISE_IQ4_NL = 20,
  REPRISE_IQ3_S = 21,
  REPRISE_IQ2_S = 22,
  REPRISE_IQ4_XS = 23,
  REPRISE_IQ1_M = 29,
  REPRISE_BF16 = 30,
  REPRISE_MXFP4 = 39,
  REPRISE_Q2_0 = 42
};

/* A backend may use it until its `load` returns, and a table of ngram_embed until the model is
 * unloaded. One that a family makes itself stays valid as long as the graph. */
typedef struct reprise_tensor {
  size_t size;
  const char* name;
  reprise_type type;
  uint32_t rank;
  const uint64_t* shape; /* outermost first: a row is the last extent, in whole blocks */
  void* context;
  /* Any thread, also several at once. Copies rows, back to back, in the layout of `type`. */
  reprise_status (*read)(const struct reprise_tensor* tensor, uint64_t first_row,
                         uint64_t row_count, void* destination, reprise_error* error);
} reprise_tensor;

#ifdef __cplusplus
}
#endif
#endif
