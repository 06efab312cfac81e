#include "core/chat/service/load.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <map>

#include "core/chat/service/cache_advice.hpp"
#include "core/chat/service/drafting.hpp"
#include "core/chat/service/model_files.hpp"
#include "core/chat/service/open_compressor.hpp"
#include "core/chat/service/step_choice.hpp"
#include "core/chat/template/reply_syntax.hpp"
#include "core/chat/tokenizer/text_assets.hpp"
#include "core/chat/vision/vision.hpp"
#include "core/engine/cache/page_chain.hpp"
#include "core/engine/model/load_model.hpp"
#include "core/engine/model/weights_digest.hpp"
#include "core/engine/store/open.hpp"
#include "core/lib/base/file.hpp"
#include "core/lib/checkpoint/digest_memo.hpp"

namespace reprise {
namespace {

constexpr std::uint64_t kLargestTemplate = 1 << 20;

ChatTemplates load_templates(const std::filesystem::path& override_file, const TextAssets& text,
                             const ReplyFormats& formats) {
  const auto load = [&](const std::string& source, const std::string& origin) {
    auto loaded = std::make_unique<ChatTemplate>(source, origin, text.special_tokens);
    chat::choose_reply_format(*loaded, *text.tokenizer, formats);
    return loaded;
  };
  if (!override_file.empty()) {
    return {load(read_text_file(override_file, kLargestTemplate), override_file.string())};
  }
  ChatTemplates templates;
  if (!text.tool_template.empty()) {
    templates.with_tools = load(text.tool_template, "the model's chat template for tools");
  }
  if (text.chat_template.empty()) {
    log::warning("the model has no chat template; set model.template to chat with it");
  } else {
    templates.plain = load(text.chat_template, "the model's chat template");
  }
  return templates;
}

/// Returns the grammars for the templates' markers. Adds to the end tokens those of the reply
/// formats, and those that close the templates' turns: a fine-tune's files may still list only its
/// base model's. Takes out those that only end the reasoning.
std::unique_ptr<Grammars> learn_reply_tokens(const ChatTemplates& templates, TextAssets& text,
                                             PluginRegistry& plugins) {
  std::vector<Token> markers;
  std::vector<ExactToken> exact;
  for (const ChatTemplate* chat_template : {templates.plain.get(), templates.with_tools.get()}) {
    if (chat_template == nullptr) continue;
    ReplySyntax syntax = chat::discover_reply_syntax(*chat_template, *text.tokenizer);
    log::info("reply format: " + (syntax.reads_calls()
                                      ? syntax.format.name
                                      : "none fits the template, so calls cannot be read"));
    plugins.mark_in_use(syntax.format.name);
    markers.insert(markers.end(), syntax.marker_tokens.begin(), syntax.marker_tokens.end());
    exact.insert(exact.end(), syntax.exact_tokens.begin(), syntax.exact_tokens.end());
    std::erase_if(text.end_tokens, [&](Token token) {
      const ExactToken* marker = syntax.find_exact(token);
      return marker != nullptr && syntax.think.close.find(marker->spelling) != std::string::npos;
    });
    const auto end = chat::discover_end_token(*chat_template, *text.tokenizer, syntax);
    if (end) syntax.end_tokens.push_back(*end);
    for (const Token token : syntax.end_tokens) {
      if (std::ranges::count(text.end_tokens, token) == 0) text.end_tokens.push_back(token);
    }
  }
  return std::make_unique<Grammars>(text.tokenizer, text.end_tokens, std::move(markers),
                                    std::move(exact));
}

void log_sampling(const TextAssets& text) {
  const Sampling& sampling = text.sampling;
  log::info(fmt::format(
      "sampling, unless a request says otherwise: temperature {:g}, top_k {}, top_p {:g}, min_p "
      "{:g} ({})",
      sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p,
      text.states_cut_off ? "the model's own" : "the usual cut-off, as the model states none"));
}

void warn_of_missing_tokens(const Tokenizer& tokenizer, std::uint32_t vocabulary) {
  if (tokenizer.size() <= vocabulary) return;
  log::warning(
      fmt::format("the tokenizer has {} tokens but the model only {}; a prompt with one "
                  "of the others will be refused",
                  tokenizer.size(), vocabulary));
}

std::vector<std::uint32_t> contexts_to_survey(const MemoryNeeds& needs) {
  if (needs.context) return {*needs.context};
  std::vector<std::uint32_t> contexts;
  for (std::uint64_t it = kShortestContext; it < needs.trained_context;
       it += std::bit_floor(it) / 8) {
    contexts.push_back(it);
  }
  contexts.push_back(needs.trained_context);
  return contexts;
}

/// A backend may lower the whole model for each answer, and every plan asks for many.
auto remembering(std::function<std::uint64_t(std::uint32_t)> scratch_bytes) {
  return
      [ask = std::move(scratch_bytes),
       known = std::make_shared<std::map<std::uint32_t, std::uint64_t>>()](std::uint32_t context) {
        if (!known->contains(context)) known->emplace(context, ask(context));
        return known->at(context);
      };
}

/// Takes a model through the stages of a start: the constructor, a `plan`, and then `finish`.
class ServiceLoader {
 public:
  /// Does what is quick to refuse before the download, and that before the weights.
  explicit ServiceLoader(Runtime& runtime, const LocatedModel* located = nullptr)
      : runtime_(runtime),
        settings_(runtime.settings),
        backend_(runtime.plugins.backend(settings_.backend)),
        resources_{.policy = open_policy(runtime.plugins, settings_.policy)},
        located_(located != nullptr ? *located : locate_served_model(runtime)),
        name_(runtime.models[0].name.empty() ? located_.name : runtime.models[0].name),
        checkpoint_(open_checkpoint(located_.path)) {
    runtime.plugins.family(checkpoint_.architecture);
    text_ = load_text_assets(checkpoint_, load_tokenizer(checkpoint_, runtime.plugins));
    stages_.tokenizer = text_.tokenizer;
    const auto formats = ReplyFormats::installed(runtime.plugins, settings_.model.reply_format);
    stages_.templates = load_templates(settings_.model.chat_template, text_, formats);
    stages_.grammars = learn_reply_tokens(stages_.templates, text_, runtime.plugins);
  }

  /// Divides the whole limit among the parts.
  void plan(bool opens_tiers) {
    MemoryNeeds needs = gather_needs(nullptr);
    resources_.store =
        plan_service_memory(runtime_, std::move(needs),
                            opens_tiers ? resources_.policy.get() : nullptr, resources_.memory);
    runtime_.plugins.warn_of_unused_options();
  }

  void plan(const Tenancy& tenancy) {
    plan_tenant_memory(gather_needs(&tenancy), tenancy, resources_.memory);
    resources_.store = tenancy.store;
  }

  ServiceSurvey survey() {
    ServiceSurvey survey{gather_needs(nullptr)};
    survey.contexts = contexts_to_survey(survey.needs);
    survey.takes_pictures = vision_->has_encoder();
    std::map<std::uint32_t, std::uint64_t> scratch;
    for (const std::uint32_t it : survey.contexts) scratch[it] = survey.needs.scratch_bytes(it);
    survey.needs.scratch_bytes = [scratch](std::uint32_t context) {
      return scratch.lower_bound(std::min(context, scratch.rbegin()->first))->second;
    };
    return survey;
  }

  ServicePlan take_plan() { return {name_, std::move(stages_.templates), resources_.memory}; }

  /// Reads the weights, and starts the service.
  std::unique_ptr<Service> finish() {
    Engine::Options options{.slots = settings_.server.slots,
                            .queue = settings_.server.queue,
                            .end_tokens = text_.end_tokens,
                            .cache = cache_options(load_weights())};
    options.drafter = drafting_->load(resources_.runner, resources_.memory.plan);
    Store* const store = resources_.store.get();
    Vision::Loaded vision =
        vision_->load(text_.tokenizer, resources_.memory.ledger, kRequestsPayer, store != nullptr);
    stages_.pictures = std::move(vision.reader);
    stages_.prompts = prompt_options();
    stages_.reads_ahead = stages_.prompts.mode == PromptBuilder::Mode::as_template;

    const Capacity& capacity = resources_.runner->capacity();
    warn_of_missing_tokens(*text_.tokenizer, capacity.vocabulary);
    log_sampling(text_);
    const ModelInfo info{.name = name_,
                         .context = capacity.context,
                         .vocabulary = capacity.vocabulary,
                         .sampling = text_.sampling,
                         .states_cut_off = text_.states_cut_off,
                         .takes_pictures = vision.encoder != nullptr};
    Compressor* const compressor = stages_.compressor.get();
    auto service = std::make_unique<Service>(std::move(resources_), info, std::move(stages_),
                                             std::move(vision.encoder), std::move(options));
    if (compressor != nullptr) start(*compressor, *service, store);
    return service;
  }

 private:
  /// Asks every part what memory it needs. `tenancy` is null unless the model is a tenant.
  MemoryNeeds gather_needs(const Tenancy* tenancy) {
    const Room* const share = tenancy != nullptr ? &tenancy->share : nullptr;
    ModelLoader& model = model_.emplace(runtime_, backend_, checkpoint_);
    model.allow_windows();
    model.allow_shortlists(text_.tokenizer->size());
    ServiceMemory& memory = resources_.memory;
    memory.ledger = std::make_shared<Ledger>(
        share != nullptr ? share->host() : settings_.memory_limit, settings_.allow_over_limit);
    resources_.models = std::make_unique<ModelHost>(
        runtime_, memory.ledger, ModelHost::Served{located_, backend_, text_.tokenizer});
    resources_.models->lend(model.graph().view());
    drafting_.emplace(runtime_, model);
    vision_.emplace(runtime_, backend_, checkpoint_, model);

    MemoryNeeds needs = model.needs();
    const std::size_t own_consumers = needs.consumers.size();
    if (share != nullptr) limit_to(*share, needs);
    drafting_->add_to(needs);
    vision_->add_to(needs);
    stages_.compressor = open_compressor(runtime_, *memory.ledger, needs);
    needs.consumers.push_back({"grammars", Grammars::memory_bound(*text_.tokenizer)});
    needs.consumers.push_back({"tokenizer", text_.tokenizer->memory_bytes()});
    needs.consumers.erase(needs.consumers.begin(), needs.consumers.begin() + own_consumers);
    return fit_step(needs, tenancy);
  }

  /// Chooses the model's step, and returns its needs with the consumers and devices of `others`. A
  /// drafter's are those for the largest step.
  MemoryNeeds fit_step(const MemoryNeeds& others, const Tenancy* tenancy) {
    std::map<std::uint32_t, MemoryNeeds> known;
    const auto needs_with = [&](std::uint32_t step) {
      model_->set_step_tokens(step);
      if (known.contains(step)) return known.at(step);
      MemoryNeeds needs = model_->needs();
      needs.scratch_bytes = remembering(std::move(needs.scratch_bytes));
      needs.consumers.insert(needs.consumers.end(), others.consumers.begin(),
                             others.consumers.end());
      needs.devices = others.devices;  // A later look would miss what a plugin has loaded since.
      resources_.memory.ledger->add_to(needs);
      return known[step] = std::move(needs);
    };
    const std::uint32_t wanted = model_->step_tokens();
    const std::uint32_t step = choose_step(wanted, [&](std::uint32_t it) {
      return tenancy != nullptr ? tenant_needs(needs_with(it), *tenancy)
                                : service_needs(needs_with(it), settings_);
    });
    if (step < wanted) {
      log::info(fmt::format(
          "memory: steps have {} tokens and not {}, to leave room for the context", step, wanted));
    }
    return needs_with(step);
  }

  /// Only tiers can hold another model's state, so only they need a digest of the weights.
  ModelIdentity load_weights() {
    const WeightsDigest digest(model_->graph());
    auto runner = model_->load(resources_.memory.plan);
    ModelIdentity identity{located_.name, {}, model_->kv_layout(), runner->numerics()};
    if (resources_.store) identity.weights = digest.finish(default_digest_memo());
    resources_.models->lend(runner->graph().view(), runner->model());
    resources_.runner = std::move(runner);
    return identity;
  }

  CacheOptions cache_options(ModelIdentity identity) const {
    const MemoryPlan& plan = resources_.memory.plan;
    return {
        .store = resources_.store.get(),
        .policy = resources_.policy.get(),
        .identity = std::move(identity),
        .resident_tokens = plan.resident_tokens,
        .resident_state_bytes = plan.cache_states * resources_.memory.needs.whole_point_bytes(),
        .soft_pool_tokens = soft_pool_tokens(resources_.memory.needs, plan, resources_.memory.tiers)
                                .value_or(CacheOptions::kUnlimited),
        .persist_every = settings_.cache.persist_every,
        .max_age = settings_.cache.max_age,
        .read_ahead_bytes = plan.read_ahead_bytes,
        .summary_bytes = plan.summary_bytes};
  }

  PromptBuilder::Options prompt_options() const {
    return {.mode = settings_.history_render == HistoryRender::append
                        ? PromptBuilder::Mode::append
                        : PromptBuilder::Mode::as_template,
            .store = resources_.store.get(),
            .model = located_.name,
            .memory = resources_.memory.history_bytes,
            .durable = settings_.cache.persist_every.count() == 0,
            .appends_tools = settings_.history_tools == HistoryRender::append,
            .max_age = settings_.cache.max_age};
  }

  void start(Compressor& compressor, const Service& service, Store* store) const {
    const auto idle = [&engine = service.engine()] {
      const EngineStatus status = engine.activity();
      return status.running + status.waiting == 0;
    };
    compressor.start({.tokenizer = text_.tokenizer.get(),
                      .context = service.pipeline().model().context,
                      .store = store,
                      .model = located_.name,
                      .idle = idle,
                      .max_age = settings_.cache.max_age});
  }

  Runtime& runtime_;
  const Settings& settings_;
  const PluginHandle<reprise_backend> backend_;
  ServiceResources resources_;
  const LocatedModel located_;
  const std::string name_;  ///< For clients. The cache goes by the located one, under any table.
  const Checkpoint checkpoint_;
  TextAssets text_;
  ChatPipeline::Stages stages_;
  std::optional<ModelLoader> model_;
  std::optional<Drafting> drafting_;
  std::optional<Vision> vision_;
};

}  // namespace

std::unique_ptr<Service> load_service(Runtime& runtime, const LocatedModel* located) {
  ServiceLoader loader(runtime, located);
  loader.plan(true);
  return loader.finish();
}

std::unique_ptr<Service> load_tenant(Runtime& runtime, const LocatedModel& located,
                                     const Tenancy& tenancy) {
  ServiceLoader loader(runtime, &located);
  loader.plan(tenancy);
  return loader.finish();
}

ServiceSurvey survey_service(Runtime& runtime, const LocatedModel& located) {
  return ServiceLoader(runtime, &located).survey();
}

ServicePlan plan_service(Runtime& runtime) {
  ServiceLoader loader(runtime);
  loader.plan(false);
  return loader.take_plan();
}

}  // namespace reprise
