// The sound plugin at REPRISE_TEST_SOUND, under the name "broken", with the fault that
// REPRISE_TEST_FAULT names. A backend declares no arithmetic if REPRISE_TEST_UNSTATED is set.
#include <dlfcn.h>
#include <reprise/compressor.h>
#include <reprise/delegate.h>
#include <reprise/drafter.h>
#include <reprise/family.h>
#include <reprise/policy.h>
#include <reprise/tier.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <list>
#include <reprise/graph.hpp>
#include <reprise/kv_rows.hpp>
#include <utility>

#include "graph_faults.hpp"

namespace {
namespace sdk = reprise::sdk;

const reprise_plugin* sound_plugin = nullptr;
template <class Table>
const Table* sound = nullptr;

std::string the_fault() {
  const char* wanted = std::getenv("REPRISE_TEST_FAULT");
  return wanted != nullptr ? wanted : "";
}

bool has(std::string_view fault) { return fault == the_fault(); }

/// It lasts, as a model may call its custom nodes.
const reprise_graph* spoiled_graph(const reprise_graph* given) {
  static std::list<sdk::ExportedGraph> all;
  return all.emplace_back(with_fault(sdk::import_graph(*given), the_fault())).get();
}

constexpr auto kDoNothing = [](auto...) -> reprise_status { return REPRISE_OK; };

reprise_status load_wrong_op(const reprise_backend* self, const reprise_host* host,
                             const reprise_graph* given, const reprise_limits* limits,
                             reprise_model** model, reprise_error* error) {
  sdk::Graph graph = sdk::import_graph(*given);
  if (graph.nodes.back().op != "gelu")
    return sound<reprise_backend>->load(self, host, given, limits, model, error);
  sdk::Node& node = graph.nodes.back();
  node = {.op = "add", .inputs = {node.inputs[0], node.inputs[0]}, .width = node.width};
  return sound<reprise_backend>->load(self, host, sdk::ExportedGraph(graph).get(), limits, model,
                                      error);
}

reprise_status step_inexactly(reprise_model* model, const reprise_feed* const* feeds, size_t count,
                              reprise_error* error) {
  const reprise_status status = sound<reprise_backend>->step(model, feeds, count, error);
  if (feeds[0]->token_count == 1 && feeds[0]->inputs == nullptr)
    feeds[0]->logits[0] = std::nextafter(feeds[0]->logits[0], 1e9F);
  return status;
}

reprise_status export_from_the_start(const reprise_sequence* sequence, const reprise_export* given,
                                     reprise_error* error) {
  reprise_export wanted = *given;
  wanted.first = 0;
  return sound<reprise_backend>->begin_export(sequence, &wanted, error);
}

reprise_status plan_shortlists(const reprise_backend* self, const reprise_host* host,
                               const reprise_graph* graph, const reprise_limits* limits,
                               reprise_footprint* footprint, reprise_error* error) {
  const reprise_status status =
      sound<reprise_backend>->plan(self, host, graph, limits, footprint, error);
  footprint->shortlist = limits->shortlist;
  return status;
}

reprise_status refuse(const char* why, reprise_error* error) {
  return sdk::guarded(error, [why] { throw sdk::Failure(why); });
}

/// So that a reply, or a saved page, shows that the host has done without.
void refuse_the_slow_ways(reprise_backend& it) {
  it.read_logits = [](auto, auto, auto, reprise_error* error) { return refuse("no row", error); };
  it.step = [](reprise_model* model, const reprise_feed* const* feeds, size_t count,
               reprise_error* error) {
    for (const reprise_feed* feed : std::span(feeds, count)) {
      if (feed->output_count > 0 && !feed->listed_tokens) return refuse("no rows", error);
    }
    return sound<reprise_backend>->step(model, feeds, count, error);
  };
  if (!has("no whole rows and no waiting")) return;
  it.export_tokens = [](auto, auto, auto, auto, reprise_error* error) {
    return refuse("no waiting", error);
  };
}

/// As a driver does, and with words that are not to be published.
reprise_status abort_loudly(reprise_sequence*, uint32_t, reprise_error*) {
  for (int line = 0; line < 5000; ++line) std::printf("line %d of the driver's chatter\n", line);
  std::fprintf(stderr, "device lost: %s\n", std::getenv("REPRISE_TEST_LAST_WORDS"));
  std::abort();
}

reprise_status step_with_short_positions(reprise_model* model, const reprise_feed* const* given,
                                         size_t count, reprise_error* error) {
  const sdk::SizedList feeds(given, count);
  for (reprise_feed* feed : feeds.items())
    feed->position_offset &= has("16-bit positions") ? 0xFFFF : 0x1FFFF;
  return sound<reprise_backend>->step(model, feeds.items().data(), count, error);
}

void spoil_arithmetic(reprise_backend& it) {
  if (is_graph_fault(the_fault())) {
    it.load = [](auto self, auto host, const reprise_graph* graph, auto... rest) {
      return sound<reprise_backend>->load(self, host, spoiled_graph(graph), rest...);
    };
  }
  if (has("16-bit positions") || has("17-bit positions")) it.step = step_with_short_positions;
  if (std::getenv("REPRISE_TEST_UNSTATED") == nullptr) return;
  it.traits = [](const reprise_model* model, reprise_traits* traits) {
    const std::size_t size = std::exchange(traits->size, REPRISE_END_OF(reprise_traits, device));
    sound<reprise_backend>->traits(model, traits);
    traits->size = size;
  };
}

/// Every row gets the quantizer that the first layer has for one kind of row.
template <auto Function, int Kind>
constexpr auto kWithOneQuantizer =
    [](auto self, auto host, auto graph, const reprise_limits* given, auto result, auto error) {
      reprise_limits limits = *given;
      limits.kv = sdk::quantizer_for(limits.kv, {sizeof(reprise_kv_rows), Kind, 0, 1});
      return (sound<reprise_backend>->*Function)(self, host, graph, &limits, result, error);
    };

template <int Kind>
void use_one_quantizer(reprise_backend& it) {
  it.plan = kWithOneQuantizer<&reprise_backend::plan, Kind>;
  it.load = kWithOneQuantizer<&reprise_backend::load, Kind>;
}

void spoil(reprise_backend& it) {
  if (has("all as keys")) use_one_quantizer<REPRISE_KV_KEYS>(it);
  if (has("all as values")) use_one_quantizer<REPRISE_KV_VALUES>(it);
  spoil_arithmetic(it);
  if (has("no whole rows") || has("no whole rows and no waiting")) refuse_the_slow_ways(it);
  if (has("abort")) it.keep = abort_loudly;
  if (has("hang")) it.keep = [](auto...) { return pause(); };
  if (has("keeps none"))
    it.keep = [](auto sequence, auto, auto error) {
      return sound<reprise_backend>->keep(sequence, 0, error);
    };
  if (has("empty window")) it.export_window = kDoNothing;
  if (has("wrong op")) it.load = load_wrong_op;
  if (has("inexact")) it.step = step_inexactly;
  if (has("empty state")) it.export_state = kDoNothing;
  if (has("empty tokens")) it.export_tokens = kDoNothing;
  if (has("empty state") || has("empty tokens") || has("empty window")) it.begin_export = nullptr;
  if (has("other tokens")) it.begin_export = export_from_the_start;
  if (has("empty shortlists")) {
    it.plan = plan_shortlists;
    it.read_logits = kDoNothing;
  }
  if (has("takes anything")) it.accepts = kDoNothing;
  if (has("takes nothing"))
    it.accepts = [](auto, auto, auto, reprise_error* error) {
      return sdk::guarded(error, [] { throw sdk::Failure("no", REPRISE_UNSUPPORTED); });
    };
  if (has("crash")) it.fork = [](auto...) { return raise(SIGKILL); };
}

void spoil(reprise_delegate& it) { it.run = kDoNothing; }

void spoil(reprise_family& it) {
  if (has("")) it.describe = kDoNothing;
  if (!is_graph_fault(the_fault())) return;
  it.release = [](auto) {};
  it.describe = [](auto self, auto host, auto checkpoint, const reprise_graph** graph, auto error) {
    const reprise_status status =
        sound<reprise_family>->describe(self, host, checkpoint, graph, error);
    if (status == REPRISE_OK) *graph = spoiled_graph(*graph);
    return status;
  };
}

void spoil(reprise_tier& it) {
  if (has("")) it.remove = kDoNothing;
  if (has("no touch")) it.touch = kDoNothing;
  if (has("no put")) it.put = kDoNothing;
  if (has("no list")) it.list = kDoNothing;
  if (!has("loses middling blobs")) return;
  it.put = [](auto blobs, auto key, auto head, auto head_bytes, auto body, size_t bytes,
              auto... rest) {
    if (bytes > 10'000 && bytes < 150'000) return reprise_status{REPRISE_OK};
    return sound<reprise_tier>->put(blobs, key, head, head_bytes, body, bytes, rest...);
  };
}

void spoil(reprise_kv_quantizer& it) {
  if (has("layout")) it.layout = REPRISE_KV_LAYOUT_Q4_0;
  if (has("loss"))
    it.decode = [](auto, auto, size_t count, float* row) { std::fill_n(row, count, 0); };
}

void spoil(reprise_policy& it) {
  if (has("no number")) it.rank = [](auto...) -> double { return NAN; };
  if (has("hang")) {
    it.rank = [](auto, const reprise_cache_item* item) -> double {
      return item->bytes == 0 ? pause() : 0;
    };
  }
}

reprise_status propose_next_ids(reprise_drafting* self, reprise_proposal* const* all, size_t count,
                                reprise_error* error) {
  const reprise_status status = sound<reprise_drafter>->propose(self, all, count, error);
  for (const reprise_proposal* it : std::span(all, count)) {
    for (std::int32_t& token : std::span(it->tokens, it->count)) ++token;
  }
  return status;
}

void spoil(reprise_drafter& it) {
  if (has("next ids")) it.propose = propose_next_ids;
  if (has("no drafts")) it.propose = kDoNothing;
  if (!has("")) return;
  it.propose = [](auto, reprise_proposal* const* all, auto, auto) -> reprise_status {
    all[0]->count = all[0]->most + 1;
    return REPRISE_OK;
  };
}

void spoil(reprise_compressor& it) {
  if (has("idle")) it.compress = kDoNothing;
  if (has("high water")) it.high_water = [](auto...) -> std::uint32_t { return 1 << 20; };
  if (!has("")) return;
  it.compress = [](auto, const reprise_history* history, auto, reprise_error* error) {
    return history->drop(history, 0, 1, error);
  };
}

template <class Table>
const void* spoiled(const void* table) {
  static Table copy = *(sound<Table> = static_cast<const Table*>(table));
  spoil(copy);
  return &copy;
}

const void* find_interface(const reprise_plugin* /*self*/, const char* name) {
  const void* table = sound_plugin->find_interface(sound_plugin, name);
  if (table == nullptr) return nullptr;
  const std::string_view id = name;
  if (id == REPRISE_BACKEND_INTERFACE) return spoiled<reprise_backend>(table);
  if (id == REPRISE_DELEGATE_INTERFACE) return spoiled<reprise_delegate>(table);
  if (id == REPRISE_FAMILY_INTERFACE) return spoiled<reprise_family>(table);
  if (id == REPRISE_KV_INTERFACE) return spoiled<reprise_kv_quantizer>(table);
  if (id == REPRISE_TIER_INTERFACE) return spoiled<reprise_tier>(table);
  if (id == REPRISE_POLICY_INTERFACE) return spoiled<reprise_policy>(table);
  if (id == REPRISE_DRAFTER_INTERFACE) return spoiled<reprise_drafter>(table);
  return spoiled<reprise_compressor>(table);
}

}  // namespace

extern "C" const reprise_plugin* reprise_plugin_entry(void) {
  const char* file = std::getenv("REPRISE_TEST_SOUND");
  void* library = file != nullptr ? dlopen(file, RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library == nullptr) return nullptr;
  sound_plugin =
      reinterpret_cast<decltype(&reprise_plugin_entry)>(dlsym(library, REPRISE_ENTRY_SYMBOL))();
  static reprise_plugin descriptor = *sound_plugin;
  descriptor.name = "broken";
  descriptor.find_interface = find_interface;
  // CUDA and Metal work in no process that was only forked, and that has its parent's arguments.
  if (has("tells its arguments")) std::cerr << std::ifstream("/proc/self/cmdline").rdbuf() << '\n';
  if (has("newer ABI")) ++descriptor.abi;
  return &descriptor;
}
