/* A cache policy in plain C. Deep pages cost the most to read again, so each token of depth counts
 * as if the page had been used a little later. */
#include <reprise/policy.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct reprise_rules {
  double seconds_per_token;
};

static reprise_status open_rules(const reprise_policy* policy, const reprise_host* host,
                                 reprise_rules** rules, reprise_error* error) {
  const reprise_options* options = host->find_interface(host, REPRISE_OPTIONS_INTERFACE);
  (void)policy;
  *rules = malloc(sizeof **rules);
  if (*rules == NULL) {
    snprintf(error->message, sizeof error->message, "there is no memory");
    return REPRISE_FAILED;
  }
  (*rules)->seconds_per_token = atof(options->get(host, "bonus"));
  return REPRISE_OK;
}

static void close_rules(reprise_rules* rules) { free(rules); }

static double rank(const reprise_rules* rules, const reprise_cache_item* item) {
  return item->last_used + rules->seconds_per_token * item->end;
}

static void choose(const reprise_rules* rules, const reprise_place* const* places, size_t count,
                   uint8_t* wanted) {
  (void)rules;
  for (size_t i = 0; i < count; ++i) wanted[i] = places[i]->kind == REPRISE_PLACE_SYSTEM_END;
}

static int32_t admits(const reprise_rules* rules, const reprise_policy_tier* tier,
                      const reprise_cache_item* item) {
  (void)rules, (void)tier, (void)item;
  return 1;
}

static void probe(const reprise_plugin* plugin, const reprise_host* host,
                  reprise_verdict* verdict) {
  (void)plugin, (void)host;
  verdict->usable = 1;
}

static const void* find_interface(const reprise_plugin* plugin, const char* id) {
  static const reprise_policy policy = {.size = sizeof policy,
                                        .open = open_rules,
                                        .close = close_rules,
                                        .rank = rank,
                                        .choose = choose,
                                        .admits = admits};
  (void)plugin;
  return strcmp(id, REPRISE_POLICY_INTERFACE) == 0 ? &policy : NULL;
}

const reprise_plugin* reprise_plugin_entry(void) {
  static const reprise_option bonus = {.size = sizeof bonus,
                                       .name = "bonus",
                                       .type = REPRISE_OPTION_NUMBER,
                                       .default_value = "0.01",
                                       .help = "Seconds for each token of depth",
                                       .maximum = 1};
  static const reprise_option* const options[] = {&bonus};
  static const reprise_plugin plugin = {.size = sizeof plugin,
                                        .abi = REPRISE_ABI,
                                        .name = "deepest",
                                        .version = "1.0",
                                        .summary = "Keeps long conversations longer",
                                        .options = options,
                                        .option_count = 1,
                                        .probe = probe,
                                        .find_interface = find_interface};
  return &plugin;
}
