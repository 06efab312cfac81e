#include "core/service/load_model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "core/memory/plan.hpp"

namespace reprise {
namespace {

/// Enough to make reading the weights a small part of a step, and few enough to cancel promptly.
constexpr std::uint32_t kStepTokens = 256;
constexpr std::uint32_t kStepOutputs = 32;

void log_context(const MemoryNeeds& needs, const MemoryPlan& plan) {
  log::info("memory: " + plan.summary);
  log::info(fmt::format("context: {} tokens a request; {} such requests fit at once", plan.context,
                        plan.pool_tokens / plan.context));
  if (plan.context > needs.trained_context) {
    log::warning(
        fmt::format("model.context is over the {} tokens that the model was trained on; "
                    "its answers may get worse beyond them",
                    needs.trained_context));
  } else if (!needs.context && plan.context < needs.trained_context) {
    log::warning(
        fmt::format("the model's {} tokens of context do not fit; raise memory.limit for "
                    "more than {}",
                    needs.trained_context, plan.context));
  }
}

}  // namespace

std::unique_ptr<BackendRunner> load_model(Runtime& runtime,
                                          const PluginHandle<reprise_backend>& backend,
                                          const Checkpoint& checkpoint) {
  const auto start = std::chrono::steady_clock::now();
  const Settings& settings = runtime.settings;
  const auto family = runtime.plugins.family(checkpoint.architecture);
  const reprise_kv_quantizer* kv =
      settings.kv.empty()
          ? nullptr
          : runtime.plugins.get<reprise_kv_quantizer>(settings.kv, REPRISE_KV_INTERFACE).table;
  runtime.plugins.warn_of_unused_options();
  auto graph = std::make_unique<const ModelGraph>(checkpoint, family, settings.model.weights);
  const std::string types = graph->weight_types();

  const std::uint32_t slots = settings.server.slots;
  reprise_limits limits{sizeof limits,
                        settings.model.context.value_or(graph->trained_context()),
                        std::max(kStepTokens, 2 * slots),
                        std::max(kStepOutputs, slots),
                        0,
                        slots,
                        kv};
  const reprise_footprint footprint = plan_on_backend(backend, *graph, limits);
  const MemoryNeeds needs{settings.memory_limit,   footprint.weight_bytes,
                          footprint.scratch_bytes, footprint.token_bytes,
                          footprint.token_grain,   graph->trained_context(),
                          settings.model.context,  slots};
  const MemoryPlan plan = plan_memory(needs);
  log_context(needs, plan);
  limits.context = plan.context;
  limits.pool_tokens = plan.pool_tokens;

  auto runner = std::make_unique<BackendRunner>(backend, std::move(graph), limits, footprint);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  log::info(fmt::format("loaded in {:.1f} s: family {}, weights {}, all layers on {}", took.count(),
                        family.name, types, runner->description()));
  return runner;
}

}  // namespace reprise
