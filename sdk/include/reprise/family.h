/* A model family turns a checkpoint into a graph. It holds no kernel, so it serves every device. */
#ifndef REPRISE_FAMILY_H
#define REPRISE_FAMILY_H

#include "graph.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REPRISE_FAMILY_INTERFACE "reprise.family/1"

/* A multi-token head. At index i it takes the main model's token i + 1, and as input the main
 * model's hidden state at i; its logits are for token i + 2. Its own hidden state stands in for
 * the main model's at i + 1. */
#define REPRISE_PART_MTP "mtp"
/* Turns a picture's patches into embeddings; image_processor.h says how it is fed. */
#define REPRISE_PART_VISION "vision"

enum { REPRISE_FORMAT_GGUF = 0, REPRISE_FORMAT_HUGGING_FACE = 1 };

/* An opened model file or folder. Keys are GGUF's own, or the paths of config.json joined by dots
 * ("rope_scaling.factor"). A folder's tensor of integers is no `tensor`: if it has up to 4,096
 * values, they are the `numbers` under its full name. Integers are exact up to 2^53, and rounded
 * beyond. A sentence-transformers folder adds modules.json under "modules.", each module's own
 * settings under "modules.N.config.", and the library's other two files under
 * "sentence_transformers.". The functions are for the thread that calls `describe`, and the numbers
 * and strings that they return are valid until `describe` returns. */
typedef struct reprise_checkpoint {
  size_t size;
  int32_t format;
  const char* architecture; /* "general.architecture" or "model_type" */
  void* context;
  /* A number, a boolean (0 or 1) or a list of them; NULL if the key is absent or holds text. */
  const double* (*numbers)(const struct reprise_checkpoint* checkpoint, const char* key,
                           size_t* count);
  /* A string, or an item of a list of strings; NULL if there is none at `index`. */
  const char* (*text)(const struct reprise_checkpoint* checkpoint, const char* key, size_t index);
  /* NULL if absent. The host may hold a float matrix in another type by the time of `load`. A
   * folder's FP8 matrix is F32 here, with its scales applied, and its pair of NAME_blocks and
   * NAME_scales is the MXFP4 tensor NAME. */
  const reprise_tensor* (*tensor)(const struct reprise_checkpoint* checkpoint, const char* name);
} reprise_checkpoint;

typedef struct reprise_family {
  size_t size;
  void* context;
  const char* const* architectures; /* those that it describes, ended by NULL */
  /* Main thread. Fails on a checkpoint that is inconsistent or needs what the family lacks. */
  reprise_status (*describe)(const struct reprise_family* family, const reprise_host* host,
                             const reprise_checkpoint* checkpoint, const reprise_graph** graph,
                             reprise_error* error);
  /* Main thread, after every model that was loaded from the graph has been unloaded. */
  void (*release)(const reprise_graph* graph);
  /* Like `describe`, for a part beside the main model. REPRISE_UNSUPPORTED, with the reason, if the
   * family or the checkpoint has no such part. */
  reprise_status (*describe_part)(const struct reprise_family* family, const reprise_host* host,
                                  const reprise_checkpoint* checkpoint, const char* part,
                                  const reprise_graph** graph, reprise_error* error);
  /* Main thread. Not 0 if the model gives embeddings, and no text; its graph then has the attribute
   * REPRISE_GRAPH_POOLING. It goes by the settings alone, since this checkpoint has no tensors.
   * NULL if no model of the family does. */
  int32_t (*gives_embeddings)(const struct reprise_family* family,
                              const reprise_checkpoint* checkpoint);
} reprise_family;

#ifdef __cplusplus
}
#endif
#endif
