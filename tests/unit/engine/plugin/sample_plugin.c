/* A backend and a family in name only: it can be loaded and probed, and its options decide the
 * probe's verdict. Built as "faulty", it has the fault that REPRISE_TEST_FAULT names. */
#include <reprise/backend.h>
#include <reprise/family.h>
#include <reprise/policy.h>
#include <reprise/tier.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char* const kColours[] = {"red", "blue", NULL};
static const char* const kArchitectures[] = {NAME "_net", "shared_net", NULL};
static const reprise_option kOptions[] = {
    {sizeof(reprise_option), "usable", REPRISE_OPTION_BOOLEAN, "true", "Passes the probe"},
    {sizeof(reprise_option), "priority", REPRISE_OPTION_INTEGER, "-1", "Its rank", NULL, -9, 9},
    {sizeof(reprise_option), "ratio", REPRISE_OPTION_NUMBER, "0.5", "A share", NULL, 0, 1},
    {sizeof(reprise_option), "colour", REPRISE_OPTION_STRING, "red", "A choice", kColours},
    {sizeof(reprise_option), "label", REPRISE_OPTION_STRING, "", "Any text"},
    {sizeof(reprise_option), "pool_size", REPRISE_OPTION_SIZE, "1K", "A size"},
};

static reprise_option first_option;
static const reprise_option* options[] = {&first_option, &kOptions[1], &kOptions[2],
                                          &kOptions[3],  &kOptions[4], &kOptions[5]};
static reprise_backend backend;
static reprise_family family;
static reprise_plugin plugin;

static void probe(const reprise_plugin* self, const reprise_host* host, reprise_verdict* verdict) {
  const reprise_options* values = host->find_interface(host, REPRISE_OPTIONS_INTERFACE);
  const reprise_log* log = host->find_interface(host, REPRISE_LOG_INTERFACE);
  log->write(host, REPRISE_LOG_INFO, "probed");
  verdict->usable = strcmp(values->get(host, "usable"), "true") == 0;
  verdict->priority = atoi(values->get(host, "priority"));
  snprintf(verdict->detail, sizeof verdict->detail, "%s %s", self->name,
           verdict->usable ? "is ready" : "has no device");
}

static int has(const char* fault) {
  const char* wanted = getenv("REPRISE_TEST_FAULT");
  return strcmp(NAME, "faulty") == 0 && wanted != NULL && strcmp(wanted, fault) == 0;
}

static const void* find_interface(const reprise_plugin* self, const char* id) {
  static const reprise_kv_quantizer empty_kv = {sizeof empty_kv};
  static const reprise_tier empty_tier = {sizeof empty_tier};
  static const reprise_policy empty_policy = {sizeof empty_policy};
  (void)self;
  if (has("empty quantizer") && strcmp(id, REPRISE_KV_INTERFACE) == 0) return &empty_kv;
  if (has("empty tier") && strcmp(id, REPRISE_TIER_INTERFACE) == 0) return &empty_tier;
  if (has("empty policy") && strcmp(id, REPRISE_POLICY_INTERFACE) == 0) return &empty_policy;
  if (strcmp(id, REPRISE_BACKEND_INTERFACE) == 0) return &backend;
  return strcmp(id, REPRISE_FAMILY_INTERFACE) == 0 ? &family : NULL;
}

/* Points every function of a table, from `offset` on, at abort(). */
static void fill(void* table, size_t offset, size_t size) {
  void (*const never)(void) = abort;
  for (; offset < size; offset += sizeof never)
    memcpy((char*)table + offset, (const void*)&never, sizeof never);
}

const reprise_plugin* reprise_plugin_entry(void) {
  first_option = kOptions[0];
  backend = (reprise_backend){sizeof backend};
  family = (reprise_family){sizeof family, NULL, kArchitectures};
  fill(&backend, offsetof(reprise_backend, accepts), sizeof backend);
  fill(&family, offsetof(reprise_family, describe), sizeof family);
  plugin = (reprise_plugin){sizeof plugin,
                            REPRISE_ABI,
                            NAME,
                            "1.2",
                            "A sample",
                            options,
                            sizeof options / sizeof options[0],
                            NULL,
                            probe,
                            find_interface};

  if (has("no descriptor")) return NULL;
  if (has("newer ABI")) plugin.abi += 1;
  if (has("longer structs")) plugin.size = backend.size = first_option.size = 1000;
  if (has("short descriptor")) plugin.size = offsetof(reprise_plugin, probe);
  if (has("no name")) plugin.name = NULL;
  if (has("bad name")) plugin.name = "My.Plugin";
  if (has("reserved name")) plugin.name = "auto";
  if (has("no probe")) plugin.probe = NULL;
  if (has("no options")) plugin.options = NULL;
  if (has("short option")) first_option.size = sizeof(size_t);
  if (has("repeated option")) first_option.name = "ratio";
  if (has("unknown type")) first_option.type = 99;
  if (has("bad default")) first_option.default_value = "maybe";
  if (has("short table")) backend.size = offsetof(reprise_backend, import_state);
  if (has("null function")) backend.step = NULL;
  if (has("no architectures")) family.architectures = NULL;
  return &plugin;
}
