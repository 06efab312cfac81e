#include "core/service/load.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/file.hpp"
#include "core/cache/trail.hpp"
#include "core/hub/locate.hpp"
#include "core/service/digest_memo.hpp"
#include "core/service/load_model.hpp"
#include "core/service/plan_log.hpp"
#include "core/service/weights_digest.hpp"
#include "core/store/open.hpp"
#include "core/text/tokenizer/text_assets.hpp"

namespace reprise {
namespace {

constexpr std::uint64_t kLargestTemplate = 1 << 20;

void load_templates(const std::filesystem::path& override_file, const TextAssets& text,
                    Service& service) {
  const auto load = [&](ChatFormat& format, const std::string& source, const std::string& origin) {
    format.chat_template = std::make_unique<ChatTemplate>(source, origin, text.special_tokens);
  };
  if (!override_file.empty()) {
    return load(service.chat, read_text_file(override_file, kLargestTemplate),
                override_file.string());
  }
  if (!text.tool_template.empty()) {
    load(service.tool_chat, text.tool_template, "the model's chat template for tools");
  }
  if (text.chat_template.empty()) {
    return log::warning("the model has no chat template; set model.template to chat with it");
  }
  load(service.chat, text.chat_template, "the model's chat template");
}

/// Opens the service's tiers, if there are any, and plans the memory around what they take.
MemoryPlan plan_with_tiers(Runtime& runtime, MemoryNeeds needs, Service& service) {
  const Settings& settings = runtime.settings;
  std::vector<TierStatus> tiers;
  if (!settings.tiers.empty()) {
    needs.largest_blob = cache::kPageTokens * needs.token_bytes + needs.state_bytes;
    needs.tier_bytes.reset();
    const MemoryPlan offer = plan_memory(needs);
    service.store = open_store(runtime.plugins, settings.tiers, *service.policy,
                               {.context_bytes = offer.conversation_bytes,
                                .largest_blob = needs.largest_blob,
                                .memory_bytes = offer.tier_bytes,
                                .queue_bytes = offer.queue_bytes,
                                .write_budget = settings.cache.write_budget});
    tiers = service.store->status();
    std::uint64_t taken = 0;
    for (const TierStatus& tier : tiers) {
      if (tier.in_memory) taken += std::min(tier.capacity, UINT64_MAX - taken);
    }
    needs.tier_bytes = taken;
  }
  const MemoryPlan plan = plan_memory(needs);
  log_memory(needs, plan);
  log_cache(needs, plan, tiers);
  return plan;
}

/// Sets the service's runner. Only tiers can hold another model's state, so only they need a
/// digest.
ModelIdentity load_weights(ModelLoader& loader, const MemoryPlan& plan, Service& service) {
  const WeightsDigest digest(loader.graph());
  auto runner = loader.load(plan);
  ModelIdentity identity{service.name, {}, loader.kv_layout(), runner->numerics()};
  if (service.store) identity.weights = digest.finish(default_digest_memo());
  service.runner = std::move(runner);
  return identity;
}

void add_prompters(Service& service, HistoryRender render, const MemoryPlan& plan) {
  const Prompter::Options options{
      .mode =
          render == HistoryRender::append ? Prompter::Mode::append : Prompter::Mode::as_template,
      .store = service.store.get(),
      .model = service.name,
      .memory = std::min<std::size_t>(Prompter::kDefaultMemory, plan.margin / 4)};
  for (ChatFormat* format : {&service.chat, &service.tool_chat}) {
    if (!format->chat_template) continue;
    format->prompter =
        std::make_unique<Prompter>(*format->chat_template, *service.tokenizer, options);
  }
}

void warn_of_missing_tokens(const Service& service) {
  const std::uint32_t vocabulary = service.runner->capacity().vocabulary;
  if (service.tokenizer->size() <= vocabulary) return;
  log::warning(
      fmt::format("the tokenizer has {} tokens but the model only {}; a prompt with one "
                  "of the others will be refused",
                  service.tokenizer->size(), vocabulary));
}

}  // namespace

Service load_service(Runtime& runtime) {
  // What is quick to refuse comes before the download and the weights.
  const Settings& settings = runtime.settings;
  const auto backend = runtime.plugins.backend(settings.backend);
  auto policy = open_policy(runtime.plugins, settings.policy);
  const LocatedModel located = locate_model(settings.model.source);
  const Checkpoint checkpoint = open_checkpoint(located.path);
  runtime.plugins.family(checkpoint.architecture);
  const TextAssets text = load_text_assets(checkpoint);
  Service service{located.name, text.tokenizer, text.sampling, std::move(policy)};
  load_templates(settings.model.chat_template, text, service);

  ModelLoader loader(runtime, backend, checkpoint);
  const MemoryNeeds needs = loader.needs();
  const MemoryPlan plan = plan_with_tiers(runtime, needs, service);
  runtime.plugins.warn_of_unused_options();
  const ModelIdentity identity = load_weights(loader, plan, service);
  warn_of_missing_tokens(service);

  add_prompters(service, settings.history_render, plan);
  const CacheOptions caching{.store = service.store.get(),
                             .policy = service.policy.get(),
                             .identity = identity,
                             .resident_tokens = plan.resident_tokens,
                             .resident_state_bytes = plan.cache_states * needs.point_bytes,
                             .persist_every = settings.cache.persist_every};
  service.engine = std::make_unique<Engine>(
      *service.runner, *service.tokenizer,
      Engine::Options{settings.server.slots, settings.server.queue, text.end_tokens, caching});
  return service;
}

}  // namespace reprise
