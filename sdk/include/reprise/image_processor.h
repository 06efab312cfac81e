/* An image processor decides how a model sees a picture: it turns pixels into the patches that the
 * vision encoder takes, and lays out the picture's tokens and their positions in the prompt.
 *
 * A family that takes pictures does three things. Its main graph has the attribute
 * REPRISE_PICTURE_TOKEN. It describes the vision encoder as the part REPRISE_PART_VISION, whose
 * last node is as wide as the main graph's embeddings. And that part's graph names its processor in
 * `image_processor`, and carries the processor's settings as attributes.
 *
 * The host does the rest:
 *  1. It decodes the file, turns it upright and lays it on white.
 *  2. It asks `lay_out` for the picture's spans: tiles, and any text around and between them. They
 *     replace the picture's token in what the chat template wrote.
 *  3. Only if the cache lacks those tokens, it calls `resize`, and then `cut` for each tile. A tile
 *     goes through the encoder alone, as one feed on an empty sequence with a token for each patch.
 *     The feed's last outputs are the tile's embeddings.
 *
 * If the main graph has attention with `lookahead`, the tokens of a tile see each other there. Its
 * steps are then `tile_tokens` longer, and it must have no recurrent state.
 *
 * The cache knows a picture by its pixels, the encoder's weights, the processor's `identity` and
 * the layout's grid. So equal values of those must give equal spans and patches, bit for bit.
 */
#ifndef REPRISE_IMAGE_PROCESSOR_H
#define REPRISE_IMAGE_PROCESSOR_H

#include "graph.h"

#ifdef __cplusplus
extern "C" {
#endif

#define REPRISE_IMAGE_PROCESSOR_INTERFACE "reprise.image-processor/1"

/* An attribute of the main graph: the id of the control token that the chat template writes, once,
 * for each picture. A model without it takes only text. */
#define REPRISE_PICTURE_TOKEN "picture_token"
/* The processor of a vision graph that names none. */
#define REPRISE_DEFAULT_IMAGE_PROCESSOR "qwen-vl"

/* A processor that is set up for one model. */
typedef struct reprise_preprocessor reprise_preprocessor;
/* A picture at the size, or the sizes, that its tiles are cut from. */
typedef struct reprise_resized_image reprise_resized_image;

typedef struct reprise_image_setup {
  size_t size;
  const reprise_attribute* const* attributes; /* those of the vision graph */
  size_t attribute_count;
  /* The user's limit, at least 1, on the tokens that a picture is divided into. A larger picture is
   * scaled down. Text and a thumbnail come on top. */
  uint32_t token_budget;
  /* REPRISE_AXES if the main graph turns by several axes of a position, and otherwise 1. */
  uint32_t position_axes;
} reprise_image_setup;

/* Allocated by the host, which plans its memory by it. The pointers are valid until `close`. */
typedef struct reprise_image_traits {
  size_t size;
  /* Bytes that stand for all but the pixels and the grid that spans and patches depend on: the
   * settings, the options, and a revision of the code. */
  const void* identity;
  size_t identity_size;
  const char* summary; /* for the log, after "pictures: " */
  /* The most that `resize` and its result take, beyond a copy of the pixels that it is given. */
  uint64_t scratch_bytes;
  uint32_t input_width;    /* floats in a patch's row; that of the vision graph's input node */
  uint32_t tile_patches;   /* the most patches in one tile */
  uint32_t tile_tokens;    /* the most tokens that one tile gives */
  uint32_t picture_tokens; /* the most tokens that all tiles of one picture give */
} reprise_image_traits;

/* A stretch of a picture's tokens: either text or a tile. */
typedef struct reprise_image_span {
  size_t size;
  /* NULL for a tile. The host tokenizes each text by itself, with control tokens recognised, and
   * joins neighbouring texts first. Its tokens take the next positions in turn. */
  const char* text;
  uint32_t patch_count;
  uint32_t token_count; /* from 1 to patch_count */
  /* NULL if the tile's tokens take the next positions in turn, as they must if `position_axes`
   * is 1. Otherwise REPRISE_AXES values for each token, from 0 to token_count - 1, which are added
   * to the next free position. What follows the tile goes on after the highest. */
  const int32_t* positions;
} reprise_image_span;

/* Allocated by the host. */
typedef struct reprise_image_layout {
  size_t size;
  void* context;
  /* Copies a span to the layout's end. A layout has at least one tile. */
  void (*append)(struct reprise_image_layout* layout, const reprise_image_span* span);
  /* For the processor to set: the grid that it lays over the picture, in a unit of its choice. */
  uint32_t rows;
  uint32_t columns;
} reprise_image_layout;

typedef struct reprise_image {
  size_t size;
  const uint8_t* pixels; /* red, green and blue, line by line, without gaps */
  uint32_t width;        /* both sides are from 1 to 65,535 */
  uint32_t height;
} reprise_image;

/* The host's room for one tile's feed, of which `cut` writes every value. */
typedef struct reprise_patches {
  size_t size;
  float* inputs;      /* `count` rows of input_width */
  int32_t* positions; /* REPRISE_AXES values for each patch, for the encoder's own rope */
  size_t count;       /* the tile's patch_count */
} reprise_patches;

typedef struct reprise_image_processor {
  size_t size;
  void* context;
  /* Main thread. Fails for attributes that are missing or out of range, and for a budget that no
   * picture can keep to. */
  reprise_status (*open)(const struct reprise_image_processor* processor, const reprise_host* host,
                         const reprise_image_setup* setup, reprise_preprocessor** preprocessor,
                         reprise_error* error);
  /* Main thread, after its last resized image has been released. */
  void (*close)(reprise_preprocessor* preprocessor);
  /* Main thread. */
  void (*traits)(const reprise_preprocessor* preprocessor, reprise_image_traits* traits);

  /* The rest are for any thread, also several at once. They take pictures of every size and shape,
   * and stay within the traits. */

  /* Called for each picture of each request, so it must be quick. */
  reprise_status (*lay_out)(const reprise_preprocessor* preprocessor, uint32_t width,
                            uint32_t height, reprise_image_layout* layout, reprise_error* error);
  /* The result must not point into `image`, which the host frees before it runs the encoder. */
  reprise_status (*resize)(const reprise_preprocessor* preprocessor, const reprise_image* image,
                           reprise_resized_image** resized, reprise_error* error);
  /* `tile` counts the layout's tiles from 0. */
  reprise_status (*cut)(const reprise_preprocessor* preprocessor,
                        const reprise_resized_image* resized, uint32_t tile,
                        const reprise_patches* patches, reprise_error* error);
  void (*release)(reprise_resized_image* resized);
} reprise_image_processor;

#ifdef __cplusplus
}
#endif
#endif
