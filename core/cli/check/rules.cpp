#include "core/cli/check/rules.hpp"

#include <reprise/compressor.h>
#include <reprise/delegate.h>
#include <reprise/drafter.h>
#include <reprise/image_processor.h>
#include <reprise/policy.h>
#include <reprise/reply_format.h>
#include <reprise/tier.h>

#include <future>
#include <reprise/error.hpp>

#include "core/chat/embed/load_embedder.hpp"
#include "core/chat/service/load.hpp"
#include "core/engine/plugin/descriptor.hpp"
#include "core/lib/hub/locate.hpp"

namespace reprise::check {
namespace {

Rules common_rules(const Subject& subject) {
  LoadedPlugin& plugin = subject.plugin;
  return {
      {"it offers an interface that this release knows",
       [&] { require(!known_interfaces(plugin.descriptor()).empty(), "it offers none"); }},
      {"it gives no table for an id that it does not know",
       [&] { require(plugin.table("reprise.unheard-of/1") == nullptr, "it gave one"); }},
      {"its probe finds that it can run here",
       [&] { require(plugin.verdict().usable, plugin.verdict().detail); }},
  };
}

}  // namespace

std::unique_ptr<Service> Subject::serve(const std::string& drafter) const {
  if (!has_model) throw Skipped("it takes a model; add --model");
  Settings& settings = runtime.settings;
  settings.model.context = settings.model.context.value_or(512);
  settings.memory_cache = 0;
  settings.tiers.clear();
  settings.drafter = drafter;
  settings.compressor.clear();
  return load_service(runtime);
}

Checkpoint Subject::checkpoint() const {
  if (!has_model) throw Skipped("it takes a model; add --model");
  return open_checkpoint(locate_model(runtime.settings.model.source).path);
}

ModelGraph Subject::describe(const Checkpoint& checkpoint) const {
  const auto& wanted = runtime.settings.model;
  return {checkpoint, runtime.plugins.family(checkpoint.architecture),
          gives_embeddings(runtime, checkpoint) ? wanted.embedder_weights : wanted.weights};
}

std::uint32_t Subject::width_of(const std::string& tap) const {
  const ModelGraph graph = describe(checkpoint());
  require(graph.named(tap).size() == 1, "the model has no single node named " + tap);
  return graph.graph().nodes[graph.named(tap)[0]].width;
}

std::unique_ptr<Service> Subject::serve_if_named() const { return has_model ? serve() : nullptr; }

void Subject::open_or_skip(const std::function<void()>& open) const {
  try {
    open();
  } catch (const sdk::Failure& failure) {
    if (has_model) throw;
    throw Skipped(std::string("it does not open without --model: ") + failure.what());
  }
}

void on_threads(const std::function<void(unsigned)>& work) {
  constexpr unsigned kThreads = 4;
  std::vector<std::future<void>> all(kThreads);
  for (unsigned i = 0; i < kThreads; ++i) all[i] = std::async(std::launch::async, work, i);
  for (auto& each : all) each.get();
}

ReplyEnd sample_reply(const Service& service, std::vector<Token> prompt) {
  if (prompt.empty()) {
    const auto line = service.pipeline().tokenizer().encode({"one two three four\n"});
    for (int i = 0; i < 6; ++i) prompt.insert(prompt.end(), line.begin(), line.end());
  }
  Request request{.prompt = std::move(prompt),
                  .cacheable = false,
                  .sampling = {.temperature = 0},
                  .max_tokens = 24,
                  .ignore_eos = true};
  return generate(service.engine(), std::move(request)).end;
}

Rules all_rules(const Subject& subject) {
  struct Suite {
    const char* id;
    Rules (*rules)(const Subject&);
  };
  constexpr Suite kSuites[] = {
      {REPRISE_BACKEND_INTERFACE, backend_op_rules},
      {REPRISE_BACKEND_INTERFACE, backend_sequence_rules},
      {REPRISE_DELEGATE_INTERFACE,
       [](const Subject& it) { return through_the_delegate(backend_op_rules(it)); }},
      {REPRISE_DELEGATE_INTERFACE,
       [](const Subject& it) { return through_the_delegate(backend_sequence_rules(it)); }},
      {REPRISE_FAMILY_INTERFACE, family_rules},
      {REPRISE_TOKENIZER_INTERFACE, tokenizer_rules},
      {REPRISE_IMAGE_PROCESSOR_INTERFACE, image_processor_rules},
      {REPRISE_KV_INTERFACE, kv_rules},
      {REPRISE_TIER_INTERFACE, tier_rules},
      {REPRISE_POLICY_INTERFACE, policy_rules},
      {REPRISE_DRAFTER_INTERFACE, drafter_rules},
      {REPRISE_COMPRESSOR_INTERFACE, compressor_rules},
      {REPRISE_REPLY_FORMAT_INTERFACE, reply_format_rules},
  };
  Rules all = common_rules(subject);
  for (const auto& [id, rules] : kSuites) {
    if (subject.plugin.table(id) == nullptr) continue;
    for (Rule& rule : rules(subject)) all.push_back(std::move(rule));
  }
  return all;
}

}  // namespace reprise::check
