/* A plugin for the one interface that INTERFACE names, called NAME. It knows only the frozen
 * headers.
 *
 * Every struct that it hands out ends at a page that cannot be touched, so a reader that goes past
 * its size crashes. With the option `structs`, they lose the fields that may be zero, as an older
 * side's would, or gain unknown ones, as a newer side's would. LIMIT and the option `note` stand
 * for what an author changes. */
#define _DEFAULT_SOURCE
#include <math.h>
#include <reprise/compressor.h>
#include <reprise/delegate.h>
#include <reprise/drafter.h>
#include <reprise/family.h>
#include <reprise/models.h>
#include <reprise/policy.h>
#include <reprise/tier.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef LIMIT
#define LIMIT 7
#endif

static const reprise_host* the_host;

static int structs_are(const char* form) {
  if (the_host == NULL) return 0;
  const reprise_options* options = the_host->find_interface(the_host, REPRISE_OPTIONS_INTERFACE);
  return strcmp(options->get(the_host, "structs"), form) == 0;
}

static void say(const char* line) {
  const reprise_log* log = the_host->find_interface(the_host, REPRISE_LOG_INTERFACE);
  log->write(the_host, REPRISE_LOG_INFO, line);
}

/* A long struct is from a release far ahead. It leaves zero whatever today's headers have appended, and
 * has garbage after that. */
enum { kKnownToday = 128, kUnknown = 64 };

static void* fence(const void* value, size_t whole, size_t least) {
  const size_t size = structs_are("short") ? least : structs_are("long") ? whole + kKnownToday + kUnknown : whole;
  const size_t page = sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) != 0) abort();
  char* copy = pages + page - size;
  if (size > whole) memset(copy + whole + kKnownToday, 0xFF, kUnknown);
  memcpy(copy, value, size < whole ? size : whole);
  return memcpy(copy, &size, sizeof size);
}
#define WHOLE(Struct, ...) fence(&(Struct){0, __VA_ARGS__}, sizeof(Struct), sizeof(Struct))
/* In its short form it ends before `field`. */
#define CUT(Struct, field, ...) \
  fence(&(Struct){0, __VA_ARGS__}, sizeof(Struct), offsetof(Struct, field))

/* A backend that ignores the weights: each token is followed by the next id. */

struct reprise_model {
  uint32_t width;
};
struct reprise_sequence {
  uint32_t length;
  uint32_t tentative;
  int32_t tokens[1024];
};

static reprise_status accepts(const reprise_backend* self, const reprise_host* host,
                              const reprise_node* node, reprise_error* error) {
  return REPRISE_OK;
}
static reprise_status plan_model(const reprise_backend* self, const reprise_host* host,
                                 const reprise_graph* graph, const reprise_limits* limits,
                                 reprise_footprint* footprint, reprise_error* error) {
  footprint->token_bytes = sizeof(int32_t);
  return REPRISE_OK;
}
static reprise_status load_model(const reprise_backend* self, const reprise_host* host,
                                 const reprise_graph* graph, const reprise_limits* limits,
                                 reprise_model** model, reprise_error* error) {
  static reprise_model only;
  only.width = graph->nodes[graph->node_count - 1]->width;
  *model = &only;
  return REPRISE_OK;
}
static void unload_model(reprise_model* model) {}
static void model_traits(const reprise_model* model, reprise_traits* traits) {
  *traits = (reprise_traits){traits->size, 1, "counter/1", "no device"};
}
static reprise_status create(reprise_model* model, reprise_sequence** made, reprise_error* error) {
  *made = calloc(1, sizeof **made);
  return REPRISE_OK;
}
static reprise_status fork_sequence(const reprise_sequence* source, uint32_t length,
                                    reprise_sequence** made, reprise_error* error) {
  *made = memcpy(malloc(sizeof **made), source, sizeof **made);
  (*made)->length = length;
  return REPRISE_OK;
}
static reprise_status reserve(reprise_sequence* it, uint32_t count, reprise_error* error) {
  return it->length + count <= 1024 ? REPRISE_OK : REPRISE_FULL;
}
static reprise_status cut_sequence(reprise_sequence* it, uint32_t length, reprise_error* error) {
  it->length = length;
  return REPRISE_OK;
}
static void release(reprise_sequence* it) { free(it); }
static reprise_status export_tokens(const reprise_sequence* it, uint32_t first, uint32_t count,
                                    void* bytes, reprise_error* error) {
  memcpy(bytes, it->tokens + first, count * sizeof(int32_t));
  return REPRISE_OK;
}
static reprise_status import_tokens(reprise_sequence* it, uint32_t count, const void* bytes,
                                    reprise_error* error) {
  memcpy(it->tokens + it->length, bytes, count * sizeof(int32_t));
  it->length += count;
  return REPRISE_OK;
}
static reprise_status step(reprise_model* model, const reprise_feed* const* feeds, size_t count,
                           reprise_error* error) {
  for (size_t i = 0; i < count; ++i) {
    const reprise_feed* feed = feeds[i];
    import_tokens(feed->sequence, feed->token_count, feed->tokens, error);
    feed->sequence->tentative = feed->draft_count;
    const int32_t* token = feed->tokens + feed->token_count - feed->output_count;
    for (size_t row = 0; row < feed->output_count; ++row) {
      float* logits = memset(feed->logits + row * model->width, 0, model->width * sizeof(float));
      logits[(token[row] + 1) % model->width] = 20 + LIMIT;
    }
  }
  return REPRISE_OK;
}
static reprise_status export_state(const reprise_sequence* it, void* bytes, reprise_error* error) {
  return REPRISE_OK;
}
static reprise_status import_state(reprise_sequence* it, const void* bytes, reprise_error* error) {
  return REPRISE_OK;
}
static reprise_status keep(reprise_sequence* it, uint32_t count, reprise_error* error) {
  return cut_sequence(it, it->length - it->tentative + count, error);
}

/* A delegate that takes the op `add`. */

static uint32_t sum_width;

static reprise_status plan_ops(const reprise_delegate* self, const reprise_host* host,
                               const reprise_offer* const* offers, size_t count,
                               reprise_share* share, reprise_error* error) {
  for (size_t i = 0; i < count; ++i) {
    share->least_rows[i] = strcmp(offers[i]->node->op, "add") == 0;
    if (share->least_rows[i] != 0) sum_width = offers[i]->node->width;
  }
  return REPRISE_OK;
}
static reprise_status load_ops(const reprise_delegate* self, const reprise_host* host,
                               const reprise_offer* const* offers, size_t count, reprise_ops** ops,
                               reprise_traits* traits, reprise_error* error) {
  *traits = (reprise_traits){traits->size, 1, "sums/1", "sums in C"};
  *ops = (reprise_ops*)&sum_width;
  return REPRISE_OK;
}
static void unload_ops(reprise_ops* ops) {}
static reprise_status run_op(reprise_ops* ops, const reprise_op_call* call, reprise_error* error) {
  for (size_t row = 0; row < call->rows; ++row) {
    for (size_t i = 0; i < sum_width; ++i) {
      const float sum = call->inputs[0][row * call->input_strides[0] + i] +
                        call->inputs[1][row * call->input_strides[1] + i];
      call->output[row * call->output_stride + i] = fminf(sum, 1e6F * LIMIT);
    }
  }
  return REPRISE_OK;
}

/* A family whose models are an embedding, a clamp, one attention and the embedding again. */

static void clamp(void* width, const float* const* inputs, float* output) {
  for (size_t i = 0; i < *(uint32_t*)width; ++i) output[i] = fminf(inputs[0][i], LIMIT);
}
static reprise_status describe(const reprise_family* self, const reprise_host* host,
                               const reprise_checkpoint* checkpoint, const reprise_graph** graph,
                               reprise_error* error) {
  static const uint32_t inputs[] = {0, 1, 1, 1, 2};
  static const double head_size = 32, scale = 0.2;
  static const reprise_attribute* attributes[2];
  static const reprise_tensor* table;
  static const reprise_node* nodes[4];
  static uint32_t width;
  table = checkpoint->tensor(checkpoint, "model.embed_tokens.weight");
  width = table->shape[1];
  attributes[0] = WHOLE(reprise_attribute, "head_size", &head_size, 1);
  attributes[1] = WHOLE(reprise_attribute, "scale", &scale, 1);
  nodes[0] = CUT(reprise_node, attributes, "embed", width, -1, NULL, 0, &table, 1);
  nodes[1] = CUT(reprise_node, name, "custom", width, 0, inputs, 1, .function = clamp,
                 .function_context = &width);
  nodes[2] =
      CUT(reprise_node, function, "attention", width, 0, inputs + 1, 3, NULL, 0, attributes, 2);
  nodes[3] = CUT(reprise_node, attributes, "matmul", table->shape[0], -1, inputs + 4, 1, &table, 1);
  *graph = CUT(reprise_graph, context, nodes, 4, 512);
  return REPRISE_OK;
}
static void release_graph(const reprise_graph* graph) {}

/* A KV quantizer that keeps whole floats. */

static void encode(const reprise_kv_quantizer* self, const float* row, size_t count, void* blocks) {
  for (size_t i = 0; i < count; ++i) {
    const float value = fminf(row[i], 1e3F * LIMIT);
    memcpy((char*)blocks + i * sizeof value, &value, sizeof value);
  }
}
static void decode(const reprise_kv_quantizer* self, const void* blocks, size_t count, float* row) {
  memcpy(row, blocks, count * sizeof(float));
}

/* A tier that keeps a list in memory. */

typedef struct Blob {
  struct Blob* next;
  uint8_t key[REPRISE_KEY_BYTES];
  size_t size;
  char bytes[];
} Blob;
static Blob* blobs;
static char is_locked;

static void lock(void) {
  while (__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE)) usleep(100);
}
static reprise_status unlock(void) {
  __atomic_clear(&is_locked, __ATOMIC_RELEASE);
  return REPRISE_OK;
}
static Blob** find_blob(const uint8_t* key) {
  Blob** link = &blobs;
  while (*link != NULL && memcmp((*link)->key, key, REPRISE_KEY_BYTES) != 0) link = &(*link)->next;
  return link;
}
static void replace_blob(const uint8_t* key, Blob* blob) {
  lock();
  Blob** link = find_blob(key);
  Blob* old = *link;
  Blob* rest = old != NULL ? old->next : NULL;
  if (blob != NULL) blob->next = rest;
  *link = blob != NULL ? blob : rest;
  free(old);
  unlock();
}
static reprise_status open_tier(const reprise_tier* self, const reprise_host* host,
                                const reprise_tier_needs* needs, reprise_blobs** opened,
                                reprise_error* error) {
  *opened = (reprise_blobs*)&blobs;
  return REPRISE_OK;
}
static void close_tier(reprise_blobs* tier) {}
static void tier_traits(reprise_blobs* tier, reprise_tier_traits* traits) {
  traits->capacity = 16 << 20;
  traits->in_memory = 1;
}
static reprise_status put(reprise_blobs* tier, const uint8_t* key, const void* head,
                          size_t head_bytes, const void* body, size_t body_bytes, double now,
                          reprise_error* error) {
  Blob* blob = malloc(sizeof *blob + head_bytes + body_bytes);
  blob->size = head_bytes + body_bytes;
  memcpy(blob->key, key, REPRISE_KEY_BYTES);
  memcpy(blob->bytes, head, head_bytes);
  memcpy(blob->bytes + head_bytes, body, body_bytes);
  replace_blob(key, blob);
  return REPRISE_OK;
}
static reprise_status get(reprise_blobs* tier, const uint8_t* key, const reprise_blob_sink* sink,
                          reprise_error* error) {
  lock();
  const Blob* blob = *find_blob(key);
  if (blob != NULL) {
    memcpy(sink->reserve(sink, blob->size), blob->bytes,
           blob->size < sink->limit ? blob->size : sink->limit);
  }
  return unlock();
}
static reprise_status contains(reprise_blobs* tier, const uint8_t* keys, size_t count,
                               uint8_t* found, reprise_error* error) {
  lock();
  for (size_t i = 0; i < count; ++i) found[i] = *find_blob(keys + i * REPRISE_KEY_BYTES) != NULL;
  return unlock();
}
static reprise_status touch(reprise_blobs* tier, const uint8_t* keys, size_t count, double now,
                            reprise_error* error) {
  return REPRISE_OK;
}
static reprise_status remove_blob(reprise_blobs* tier, const uint8_t* key, reprise_error* error) {
  replace_blob(key, NULL);
  return REPRISE_OK;
}
static reprise_status list(reprise_blobs* tier, const reprise_blob_visitor* visitor,
                           reprise_error* error) {
  lock();
  for (const Blob* it = blobs; it != NULL; it = it->next)
    visitor->visit(visitor, it->key, it->size, 0);
  return unlock();
}

/* A policy that evicts the least recently used. */

static reprise_status open_policy(const reprise_policy* self, const reprise_host* host,
                                  reprise_rules** rules, reprise_error* error) {
  *rules = (reprise_rules*)&the_host;
  return REPRISE_OK;
}
static void close_policy(reprise_rules* rules) {}
static double rank(const reprise_rules* rules, const reprise_cache_item* item) {
  return item->last_used;
}
static void choose(const reprise_rules* rules, const reprise_place* const* places, size_t count,
                   uint8_t* wanted) {
  for (size_t i = 0; i < count; ++i) wanted[i] = places[i]->kind == REPRISE_PLACE_SYSTEM_END;
}
static int32_t admits(const reprise_rules* rules, const reprise_policy_tier* tier,
                      const reprise_cache_item* item) {
  return item->bytes <= tier->capacity;
}

/* A drafter that proposes the next id, and stores a byte for each token. When it is loaded it asks
 * the host for a model, and feeds that model's backend itself. */

static reprise_model_handle* handle;

static const reprise_models* models(void) {
  return the_host->find_interface(the_host, REPRISE_MODELS_INTERFACE);
}
static reprise_status open_drafter(const reprise_drafter* self, const reprise_host* host,
                                   reprise_drafting** drafting, reprise_draft_traits* traits,
                                   reprise_error* error) {
  traits->max_depth = traits->fixed = 1;
  *drafting = (reprise_drafting*)&handle;
  return models()->open(models(), host, CUT(reprise_model_request, part, NULL), &handle, error);
}
static reprise_status plan_drafter(reprise_drafting* drafting, const reprise_limits* limits,
                                   reprise_draft_needs* needs, reprise_error* error) {
  needs->fixed_bytes = 32 << 20;
  needs->export_token_bytes = 1;
  return REPRISE_OK;
}
static reprise_status load_drafter(reprise_drafting* drafting, const reprise_limits* limits,
                                   uint8_t identity[REPRISE_DRAFT_IDENTITY_BYTES],
                                   reprise_error* error) {
  reprise_model_facts* facts = CUT(reprise_model_facts, device, NULL);
  reprise_loaded_model* loaded = CUT(reprise_loaded_model, digest, NULL);
  models()->facts(handle, facts);
  reprise_status status =
      models()->load(handle, CUT(reprise_limits, kv, 64, 8, 1, 256, 1), loaded, error);
  if (status != REPRISE_OK) return status;

  const int32_t token = 5;
  float* logits = calloc(facts->graph->nodes[facts->graph->node_count - 1]->width, sizeof(float));
  reprise_sequence* sequence = NULL;
  loaded->backend->create(loaded->model, &sequence, error);
  loaded->backend->reserve(sequence, 1, error);
  const reprise_feed* feed = CUT(reprise_feed, draft_count, sequence, &token, 1, 1, logits);
  status = loaded->backend->step(loaded->model, &feed, 1, error);
  if (logits[token + 1] != 0) say("its own feed gave logits");
  loaded->backend->release(sequence);
  free(logits);
  return status;
}
static void close_drafter(reprise_drafting* drafting) { models()->close(handle); }
static reprise_status propose(reprise_drafting* drafting, reprise_proposal* const* proposals,
                              size_t count, reprise_error* error) {
  for (size_t i = 0; i < count; ++i) {
    proposals[i]->tokens[0] = proposals[i]->history[proposals[i]->history_count - 1] % 255 + 1;
    proposals[i]->probabilities[0] = 1;
    proposals[i]->count = 1;
  }
  return REPRISE_OK;
}
static reprise_status create_track(reprise_drafting* drafting, reprise_track** track,
                                   reprise_error* error) {
  *track = (reprise_track*)&handle;
  return REPRISE_OK;
}
static void release_track(reprise_track* track) {}
static reprise_status fork_track(reprise_track* source, uint32_t length, reprise_track** track,
                                 reprise_error* error) {
  *track = source;
  return REPRISE_OK;
}
static reprise_status cut_track(reprise_track* track, uint32_t length, reprise_error* error) {
  return REPRISE_OK;
}
static reprise_status append(reprise_track* track, const int32_t* tokens, const float* rows,
                             uint32_t count, reprise_error* error) {
  return REPRISE_OK;
}
static reprise_status export_track(reprise_track* track, uint32_t first, uint32_t count,
                                   void* tokens, void* state, int32_t* written,
                                   reprise_error* error) {
  memset(tokens, LIMIT, count);
  *written = 1;
  return REPRISE_OK;
}
static reprise_status import_track(reprise_track* track, uint32_t count, const void* bytes,
                                   reprise_error* error) {
  say(bytes != NULL ? "it was given an export" : "it was given a gap");
  return REPRISE_OK;
}
static reprise_status import_track_state(reprise_track* track, const void* bytes,
                                         reprise_error* error) {
  return REPRISE_OK;
}

/* A compressor that keeps ten bytes of each older message. */

static reprise_status open_editor(const reprise_compressor* self, const reprise_host* host,
                                  reprise_editor** editor, reprise_error* error) {
  *editor = (reprise_editor*)&the_host;
  return REPRISE_OK;
}
static void close_editor(reprise_editor* editor) {}
static reprise_status editor_needs(reprise_editor* editor, int32_t crowded,
                                   reprise_compressor_needs* needs, reprise_error* error) {
  return REPRISE_OK;
}
static reprise_status start(reprise_editor* editor, uint32_t context, reprise_error* error) {
  return REPRISE_OK;
}
static uint32_t high_water(const reprise_editor* editor, uint32_t settled) { return 400; }
static reprise_status compress(reprise_editor* editor, const reprise_history* history,
                               reprise_epoch* epoch, reprise_error* error) {
  strcpy(epoch->method, "ten bytes");
  for (size_t i = 0; i + 1 < history->message_count; ++i) {
    const reprise_message* message = history->messages[i];
    if (message->role != REPRISE_ROLE_USER) continue;
    const reprise_cut* cut = WHOLE(reprise_cut, 10, message->fields[0]->length, "...");
    const reprise_status status = history->cut(history, i, 0, &cut, 1, error);
    if (status != REPRISE_OK) return status;
  }
  return REPRISE_OK;
}

static const void* make_table(const char* id) {
  static const char* const architectures[] = {"bare", NULL};
  if (strcmp(id, REPRISE_BACKEND_INTERFACE) == 0) {
    return WHOLE(reprise_backend, NULL, accepts, plan_model, load_model, unload_model, model_traits,
                 create, fork_sequence, reserve, cut_sequence, release, step, export_tokens,
                 import_tokens, export_state, import_state, keep);
  }
  if (strcmp(id, REPRISE_DELEGATE_INTERFACE) == 0) {
    return WHOLE(reprise_delegate, NULL, plan_ops, load_ops, unload_ops, run_op);
  }
  if (strcmp(id, REPRISE_FAMILY_INTERFACE) == 0) {
    return WHOLE(reprise_family, NULL, architectures, describe, release_graph);
  }
  if (strcmp(id, REPRISE_KV_INTERFACE) == 0) {
    return WHOLE(reprise_kv_quantizer, NULL, "floats", 1, 1, 4, 0, encode, decode);
  }
  if (strcmp(id, REPRISE_TIER_INTERFACE) == 0) {
    return WHOLE(reprise_tier, NULL, open_tier, close_tier, tier_traits, put, get, contains, touch,
                 remove_blob, list);
  }
  if (strcmp(id, REPRISE_POLICY_INTERFACE) == 0) {
    return WHOLE(reprise_policy, NULL, open_policy, close_policy, rank, choose, admits);
  }
  if (strcmp(id, REPRISE_DRAFTER_INTERFACE) == 0) {
    return WHOLE(reprise_drafter, NULL, open_drafter, plan_drafter, load_drafter, close_drafter,
                 propose, create_track, release_track, fork_track, cut_track, append, export_track,
                 import_track, import_track_state);
  }
  return WHOLE(reprise_compressor, NULL, open_editor, close_editor, editor_needs, start, high_water,
               compress);
}

static const void* table;

static const void* find_interface(const reprise_plugin* self, const char* id) {
  return strcmp(id, INTERFACE) == 0 ? table : NULL;
}
static void probe(const reprise_plugin* self, const reprise_host* host, reprise_verdict* verdict) {
  the_host = host;
  verdict->usable = 1;
  verdict->priority = -1;
}

const reprise_plugin* reprise_plugin_entry(void) {
  static const reprise_option* options[2];
  options[0] =
      WHOLE(reprise_option, "structs", REPRISE_OPTION_STRING, "released", "Or short, or long");
  options[1] = WHOLE(reprise_option, "note", REPRISE_OPTION_STRING, "", "Any text");
  table = make_table(INTERFACE);
  return WHOLE(reprise_plugin, REPRISE_ABI, NAME, "1.0", "Of the first release", options, 2, NULL,
               probe, find_interface);
}
