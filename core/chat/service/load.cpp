#include "core/chat/service/load.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/chat/service/compressor_plan.hpp"
#include "core/chat/template/reply_syntax.hpp"
#include "core/chat/tokenizer/text_assets.hpp"
#include "core/chat/vision/vision.hpp"
#include "core/engine/cache/page_chain.hpp"
#include "core/engine/draft/drafting.hpp"
#include "core/engine/model/digest_memo.hpp"
#include "core/engine/model/load_model.hpp"
#include "core/engine/model/weights_digest.hpp"
#include "core/engine/store/open.hpp"
#include "core/lib/base/file.hpp"
#include "core/lib/hub/locate.hpp"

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

/// Returns the control tokens that are markers in a reply, and adds to the end tokens those that
/// close the templates' turns: a fine-tune's files may still list only its base model's.
std::vector<Token> learn_control_tokens(const Service& service, std::vector<Token>& end_tokens) {
  std::vector<Token> markers;
  for (const ChatFormat* format : {&service.chat, &service.tool_chat}) {
    if (!format->chat_template) continue;
    const ReplySyntax syntax =
        chat::discover_reply_syntax(*format->chat_template, *service.tokenizer);
    markers.insert(markers.end(), syntax.marker_tokens.begin(), syntax.marker_tokens.end());
    const auto end = chat::discover_end_token(*format->chat_template, *service.tokenizer, syntax);
    if (end && std::ranges::count(end_tokens, *end) == 0) end_tokens.push_back(*end);
  }
  return markers;
}

void log_sampling(const TextAssets& text) {
  const Sampling& sampling = text.sampling;
  log::info(fmt::format(
      "sampling, unless a request says otherwise: temperature {:g}, top_k {}, top_p {:g}, min_p "
      "{:g} ({})",
      sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p,
      text.states_cut_off ? "the model's own" : "the usual cut-off, as the model states none"));
}

/// Sets the service's runner. Only tiers can hold another model's state, so only they need a
/// digest.
ModelIdentity load_weights(ModelLoader& loader, const MemoryPlan& plan, Service& service) {
  const WeightsDigest digest(loader.graph());
  auto runner = loader.load(plan);
  ModelIdentity identity{service.name, {}, loader.kv_layout(), runner->numerics()};
  if (service.store) identity.weights = digest.finish(default_digest_memo());
  service.models->lend(runner->graph().view(), runner->model());
  service.runner = std::move(runner);
  return identity;
}

void add_prompt_builders(Service& service, const Settings& settings) {
  const std::size_t formats = service.tool_chat.chat_template ? 2 : 1;
  const PromptBuilder::Options options{
      .mode = settings.history_render == HistoryRender::append ? PromptBuilder::Mode::append
                                                               : PromptBuilder::Mode::as_template,
      .store = service.store.get(),
      .model = service.name,
      .memory = service.memory.history_bytes / formats,
      .durable = settings.cache.persist_every.count() == 0,
      .appends_tools = settings.history_tools == HistoryRender::append,
      .max_age = settings.cache.max_age};
  service.reads_ahead = options.mode == PromptBuilder::Mode::as_template;
  for (ChatFormat* format : {&service.chat, &service.tool_chat}) {
    if (!format->chat_template) continue;
    format->prompt_builder =
        std::make_unique<PromptBuilder>(*format->chat_template, *service.tokenizer, options);
  }
}

void start_compressor(Service& service, const Settings& settings) {
  const auto idle = [engine = service.engine.get()] {
    const EngineStatus status = engine->activity();
    return status.running + status.waiting == 0;
  };
  service.compressor->start({.tokenizer = service.tokenizer.get(),
                             .context = service.runner->capacity().context,
                             .store = service.store.get(),
                             .model = service.name,
                             .idle = idle,
                             .max_age = settings.cache.max_age});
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

Service load_service(Runtime& runtime, LoadDepth depth) {
  // What is quick to refuse comes before the download and the weights.
  const Settings& settings = runtime.settings;
  const auto backend = runtime.plugins.backend(settings.backend);
  auto policy = open_policy(runtime.plugins, settings.policy);
  const LocatedModel located = locate_model(settings.model.source);
  const Checkpoint checkpoint = open_checkpoint(located.path);
  runtime.plugins.family(checkpoint.architecture);
  TextAssets text = load_text_assets(checkpoint);
  Service service{located.name, text.tokenizer, text.sampling, text.states_cut_off,
                  std::move(policy)};
  load_templates(settings.model.chat_template, text, service);
  std::vector<Token> markers = learn_control_tokens(service, text.end_tokens);

  ModelLoader loader(runtime, backend, checkpoint);
  service.memory.ledger =
      std::make_shared<Ledger>(settings.memory_limit, settings.allow_over_limit);
  service.models = std::make_unique<ModelHost>(runtime, service.memory.ledger,
                                               ModelHost::Served{located, backend, text.tokenizer});
  service.models->lend(loader.graph().view());
  Drafting drafting(runtime, loader);
  Vision vision(runtime, backend, checkpoint, loader);
  MemoryNeeds needs = loader.needs();
  drafting.add_to(needs);
  vision.add_to(needs);
  service.compressor = open_compressor(runtime, *service.memory.ledger, needs);
  service.grammars =
      std::make_unique<Grammars>(service.tokenizer, text.end_tokens, std::move(markers));
  needs.consumers.push_back({"grammars", Grammars::memory_bound(*service.tokenizer)});
  plan_service(runtime, needs, service, depth);
  const MemoryPlan& plan = service.memory.plan;
  runtime.plugins.warn_of_unused_options();
  if (depth == LoadDepth::plan) return service;

  const ModelIdentity identity = load_weights(loader, plan, service);
  Drafter* const drafter = drafting.load(service.runner, plan);
  vision.load(service);
  warn_of_missing_tokens(service);
  log_sampling(text);

  add_prompt_builders(service, settings);
  const CacheOptions caching{.store = service.store.get(),
                             .policy = service.policy.get(),
                             .identity = identity,
                             .resident_tokens = plan.resident_tokens,
                             .resident_state_bytes = plan.cache_states * needs.whole_point_bytes(),
                             .persist_every = settings.cache.persist_every,
                             .max_age = settings.cache.max_age,
                             .read_ahead_bytes = plan.read_ahead_bytes,
                             .record_bytes = plan.turn_record_bytes};
  service.engine = std::make_unique<Engine>(
      *service.runner, *service.tokenizer,
      Engine::Options{settings.server.slots, settings.server.queue, text.end_tokens, caching,
                      drafter, service.tower.get()});
  service.lending = lend_pool(service);
  if (service.compressor) start_compressor(service, settings);
  return service;
}

}  // namespace reprise
