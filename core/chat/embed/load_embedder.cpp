#include "core/chat/embed/load_embedder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "core/engine/model/load_model.hpp"
#include "core/lib/base/log.hpp"

namespace reprise {
namespace {

/// Enough to make reading the weights a small part of a step, and few enough to stay in cache.
constexpr std::uint32_t kEmbedderStepTokens = 512;
constexpr std::uint32_t kEmbedderStepTexts = 32;
/// So that RequestMemory lets in LangChain's batch, a thousand texts, of a thousand characters
/// each.
constexpr std::uint64_t kEmbedderRequestBytes = 96 << 20;
constexpr std::uint64_t kEmbedderMargin = 32 << 20;

/// Takes a model through the stages of a start: the constructor plans, and `finish` reads weights.
class EmbedderLoader {
 public:
  EmbedderLoader(Runtime& runtime, const Checkpoint& checkpoint)
      : settings_(runtime.settings),
        backend_(runtime.plugins.backend(settings_.backend)),
        graph_(std::make_unique<const ModelGraph>(checkpoint,
                                                  runtime.plugins.family(checkpoint.architecture),
                                                  settings_.model.embedder_weights)),
        pooler_(graph_->graph(), graph_->family()),
        tokenizer_(load_tokenizer(checkpoint, runtime.plugins)) {
    const std::uint32_t context =
        std::min(graph_->trained_context(), settings_.model.context.value_or(UINT32_MAX));
    const std::uint32_t step = std::max(context, kEmbedderStepTokens);
    limits_ = {.size = sizeof limits_,
               .context = context,
               .step_tokens = step,
               .step_outputs = step,
               .state_slots = kEmbedderStepTexts};
    footprint_ = plan_on_backend(backend_, *graph_, limits_);
    limits_.pool_tokens = Capacity{.token_grain = footprint_.token_grain}.in_grains(
        step + kEmbedderStepTexts * (footprint_.token_grain - std::uint64_t{1}));
    plan_accounts_of_model();
  }

  EmbedderPlan plan(const std::string& name) const {
    return {info(name), plan_accounts(memory_.needs, memory_.plan)};
  }

  std::unique_ptr<Embedder> finish(const std::string& name) {
    const auto start = std::chrono::steady_clock::now();
    EmbedderPlan planned = plan(name);
    for (const Account& account : planned.accounts) log::info("memory: " + account.describe());
    log::info(fmt::format("embeddings of {} values, for texts of up to {} tokens{}",
                          pooler_.dimensions(), limits_.context,
                          settings_.model.context > limits_.context
                              ? ": the model has fewer positions than model.context"
                              : ""));
    memory_.ledger = std::make_shared<Ledger>(settings_.memory_limit, settings_.allow_over_limit);
    memory_.ledger->adopt(memory_.needs, memory_.plan);
    auto runner = std::make_unique<BackendRunner>(backend_, std::move(graph_), limits_, footprint_);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    log::info(fmt::format("loaded in {:.1f} s: family {}, weights {}, on {}", took.count(),
                          runner->graph().family(), runner->graph().weight_types(),
                          runner->description()));
    return std::make_unique<Embedder>(std::move(runner), pooler_, std::move(planned.model),
                                      tokenizer_, std::move(memory_));
  }

 private:
  ModelInfo info(const std::string& name) const {
    std::uint64_t vocabulary = tokenizer_->size();
    for (const sdk::Node& node : graph_->graph().nodes) {
      if (node.op == "embed") vocabulary = std::min(vocabulary, node.weights[0].rows());
    }
    return {.name = name,
            .context = limits_.context,
            .vocabulary = static_cast<std::uint32_t>(vocabulary)};
  }

  /// The pool holds one step and keeps nothing, so it counts as scratch.
  void plan_accounts_of_model() {
    const std::uint64_t pool = limits_.pool_tokens;
    memory_.plan = {.context = limits_.context,
                    .scratch_bytes = footprint_.scratch_bytes + pool * footprint_.token_bytes +
                                     kEmbedderStepTexts * footprint_.state_bytes,
                    .margin = kEmbedderMargin};
    const BackendMemory own = memory_of(backend_);
    MemoryNeeds& needs = memory_.needs;
    needs = {.limit = settings_.memory_limit,
             .weight_bytes = footprint_.weight_bytes,
             .trained_context = graph_->trained_context(),
             .allow_over_limit = settings_.allow_over_limit};
    needs.consumers = {
        {"rows to pool", std::uint64_t{limits_.step_tokens} * graph_->vocabulary() * sizeof(float)},
        {"driver", own.host_bytes},
        {"the part on the CPU", footprint_.host_bytes + pool * footprint_.host_token_bytes +
                                    kEmbedderStepTexts * footprint_.host_state_bytes},
        {"tokenizer", tokenizer_->memory_bytes()},
        {.name = kRequestsPayer, .fixed_bytes = kEmbedderRequestBytes, .payer = kRequestsPayer}};
    if (own.device) {
      needs.devices = {*own.device};
      needs.device = own.device->name;
    }
    for (const Account& account : plan_accounts(needs, memory_.plan)) {
      const bool is_host = account.device.empty();
      if (!account.is_over() || (is_host && needs.allow_over_limit)) continue;
      throw Error(fmt::format(
          "the model does not fit: {}; use smaller weights (model.weights), or {}",
          account.describe(), is_host ? "raise the limit" : "choose another device (use.backend)"));
    }
  }

  const Settings& settings_;
  const PluginHandle<reprise_backend> backend_;
  std::unique_ptr<const ModelGraph> graph_;
  const Pooler pooler_;
  const std::shared_ptr<const Tokenizer> tokenizer_;
  reprise_limits limits_{};
  reprise_footprint footprint_{};
  ServiceMemory memory_;
};

const Checkpoint& checkpoint_behind(const reprise_checkpoint* view) {
  return *static_cast<const Checkpoint*>(view->context);
}

}  // namespace

bool gives_embeddings(Runtime& runtime, const Checkpoint& checkpoint) {
  const reprise_family* family = runtime.plugins.family(checkpoint.architecture).table;
  const auto ask = sdk::read_sized(family).gives_embeddings;
  const reprise_checkpoint settings{
      sizeof settings,
      checkpoint.format,
      checkpoint.architecture.c_str(),
      const_cast<Checkpoint*>(&checkpoint),
      [](const reprise_checkpoint* view, const char* key, std::size_t* count) {
        const auto* numbers = checkpoint_behind(view).numbers(key);
        *count = numbers != nullptr ? numbers->size() : 0;
        return numbers != nullptr ? numbers->data() : nullptr;
      },
      [](const reprise_checkpoint* view, const char* key, std::size_t index) {
        const auto* texts = checkpoint_behind(view).texts(key);
        return texts != nullptr && index < texts->size() ? (*texts)[index].c_str() : nullptr;
      },
      [](const reprise_checkpoint*, const char*) -> const reprise_tensor* { return nullptr; }};
  return ask != nullptr && ask(family, &settings) != 0;
}

EmbedderPlan plan_embedder(Runtime& runtime, const LocatedModel& located) {
  return EmbedderLoader(runtime, open_checkpoint(located.path)).plan(located.name);
}

std::unique_ptr<Embedder> load_embedder(Runtime& runtime, const LocatedModel& located,
                                        const std::string& name) {
  return EmbedderLoader(runtime, open_checkpoint(located.path)).finish(name);
}

}  // namespace reprise
