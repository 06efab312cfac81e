#include "core/engine/model/load_model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <reprise/kv_rows.hpp>
#include <utility>

#include "core/engine/cache/window_pages.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

constexpr std::uint32_t kStepOutputs = 32;
/// What the sampler keeps beside the step's logits, in rows of them.
constexpr std::uint64_t kSamplerRows = 8;
/// Twice the largest top-k that models advise, since penalties push some of them down.
constexpr std::uint32_t kShortlist = 128;

std::string layout_of(const PluginHandle<reprise_kv_quantizer>& kv) {
  if (kv.table == nullptr) return "f16";
  if (kv.host == nullptr) return kv.table->layout;  // A pair, which is no plugin.
  // Two plugins may fill one layout in different ways.
  return fmt::format("{} ({}, revision {}{}{})", kv.name, kv.table->layout, kv.table->revision,
                     kv.table->rotate != 0 ? ", rotated" : "",
                     kv.build_id.empty() ? "" : ", binary and options " + kv.build_id);
}

}  // namespace

BackendMemory memory_of(const PluginHandle<reprise_backend>& backend) {
  if (backend.table->device == nullptr) return {};
  auto device = sdk::sized<reprise_device>();
  try {
    sdk::checked(backend.table->device, backend.table, backend.host, &device);
  } catch (const sdk::Failure& failure) {
    throw Error(
        fmt::format("backend {} cannot tell its device's memory: {}; set use.backend to another",
                    backend.name, failure.what()));
  }
  if (device.total_bytes == 0) return {{}, device.host_bytes};
  return {Device{backend.name, std::min(device.available_bytes, device.total_bytes),
                 device.unified != 0},
          device.host_bytes};
}

PluginHandle<reprise_kv_quantizer> chosen_kv(Runtime& runtime) {
  PluginHandle<reprise_kv_quantizer> keys, values;
  const auto [one, two] = split_pair(runtime.settings.kv, '/', "off");
  if (!one.empty()) keys = runtime.plugins.get<reprise_kv_quantizer>(one, REPRISE_KV_INTERFACE);
  if (!two.empty()) values = runtime.plugins.get<reprise_kv_quantizer>(two, REPRISE_KV_INTERFACE);
  if (keys.table == values.table) return keys;
  const std::string layout = layout_of(keys) + " / " + layout_of(values);
  return {runtime.settings.kv, sdk::lasting_pair({keys.table, values.table}, layout)};
}

ModelLoader::ModelLoader(Runtime& runtime, PluginHandle<reprise_backend> backend,
                         const Checkpoint& checkpoint)
    : settings_(runtime.settings), backend_(std::move(backend)), kv_(chosen_kv(runtime)) {
  graph_ = std::make_unique<const ModelGraph>(
      checkpoint, runtime.plugins.family(checkpoint.architecture), settings_.model.weights);
  if (graph_->graph().attributes.contains(REPRISE_GRAPH_POOLING)) {
    throw Error("the model gives embeddings, and no text; serve it, and ask /v1/embeddings");
  }
  footprint_ = plan_on_backend(backend_, *graph_, limits());
  set_step_tokens(footprint_.step_tokens);
}

void ModelLoader::set_step_tokens(std::uint32_t tokens) {
  if (std::exchange(step_tokens_, tokens) == tokens) return;
  footprint_ = plan_on_backend(backend_, *graph_, limits());
}

std::uint32_t ModelLoader::allow_drafts(std::uint32_t depth, const std::string& tap) {
  if (backend_.table->keep == nullptr) {
    throw Error(fmt::format("backend {} cannot check drafts", backend_.name));
  }
  std::vector<std::uint32_t> taps = tap.empty() ? std::vector<std::uint32_t>() : graph_->named(tap);
  if (!tap.empty() && taps.size() != 1) {
    throw Error(fmt::format("the model has no single node named {}", quote(tap)));
  }
  reprise_limits wider = limits();
  wider.draft_tokens = depth;
  wider.taps = taps.data();
  wider.tap_count = taps.size();
  footprint_ = plan_on_backend(backend_, *graph_, wider);
  draft_tokens_ = depth;
  taps_ = std::move(taps);
  return taps_.empty() ? 0 : graph_->view()->nodes[taps_[0]]->width;
}

void ModelLoader::allow_pictures(std::uint32_t whole_run_tokens) {
  reprise_limits wider = limits();
  wider.pictures = 1;
  wider.step_tokens += whole_run_tokens;
  footprint_ = plan_on_backend(backend_, *graph_, wider);
  whole_run_tokens_ = whole_run_tokens;
  pictures_ = true;
}

void ModelLoader::allow_windows() {
  windows_ = sdk::read_sized(backend_.table).reserve_window != nullptr;
  footprint_ = plan_on_backend(backend_, *graph_, limits());
}

void ModelLoader::allow_shortlists(std::size_t known) {
  known_tokens_ = std::min<std::size_t>(known, graph_->vocabulary());
  footprint_ = plan_on_backend(backend_, *graph_, limits());
}

reprise_limits ModelLoader::limits(std::optional<std::uint32_t> context) const {
  const std::uint32_t slots = settings_.server.slots;
  return {
      .size = sizeof(reprise_limits),
      .context = context ? *context : settings_.model.context.value_or(graph_->trained_context()),
      .step_tokens = std::max(step_tokens_, 2 * slots) + whole_run_tokens_,
      .step_outputs = std::max(kStepOutputs, slots),
      .state_slots = slots,
      .kv = kv_.table,
      .draft_tokens = draft_tokens_,
      .pictures = pictures_ ? 1 : 0,
      .taps = taps_.data(),
      .tap_count = taps_.size(),
      .window_tokens = windows_ ? 1U : 0U,
      .shortlist = std::min(kShortlist, known_tokens_),
      .known_tokens = known_tokens_,
      .leaving_tokens = step_tokens_ + cache::kPageTokens};  // A step's pages, and a resume point.
}

MemoryNeeds ModelLoader::needs() const {
  const std::uint64_t page_bytes =
      cache::kPageTokens * (footprint_.token_bytes + footprint_.window_token_bytes);
  MemoryNeeds needs{
      .limit = settings_.memory_limit,
      .weight_bytes = footprint_.weight_bytes,
      .scratch_bytes =
          [this](std::uint32_t context) {
            return plan_on_backend(backend_, *graph_, limits(context)).scratch_bytes;
          },
      .token_bytes = footprint_.token_bytes,
      .token_grain = footprint_.token_grain,
      .state_bytes = footprint_.state_bytes,
      .point_bytes = footprint_.state_bytes > 0 ? footprint_.state_bytes + page_bytes : 0,
      .trained_context = graph_->trained_context(),
      .context = settings_.model.context,
      .slots = settings_.server.slots,
      .live = settings_.memory_live,
      .cache = settings_.memory_cache,
      .allow_over_limit = settings_.allow_over_limit};
  if (footprint_.window > 0) {
    needs.window = footprint_.window;
    needs.window_token_bytes = footprint_.window_token_bytes;
    needs.window_room = cache::window_room(needs.window, needs.token_grain);
    needs.step_tokens = limits().step_tokens;
  }
  const std::uint64_t rows = limits().step_outputs + kSamplerRows;
  needs.consumers.push_back({"logits", rows * graph_->vocabulary() * sizeof(float)});
  const auto [device, host_bytes] = memory_of(backend_);
  needs.consumers.push_back({"driver", host_bytes});
  needs.consumers.push_back({"the part on the CPU", footprint_.host_bytes,
                             footprint_.host_token_bytes, footprint_.host_state_bytes});
  if (device) {
    needs.devices = {*device};
    needs.device = device->name;
  }
  return needs;
}

std::string ModelLoader::kv_layout() const { return layout_of(kv_); }

std::unique_ptr<BackendRunner> ModelLoader::load(const MemoryPlan& plan) {
  const auto start = std::chrono::steady_clock::now();
  reprise_limits chosen = limits(plan.context);
  chosen.pool_tokens = plan.pool_tokens();
  chosen.window_tokens = plan.window_tokens();
  auto runner = std::make_unique<BackendRunner>(backend_, std::move(graph_), chosen, footprint_);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  log::info(fmt::format("loaded in {:.1f} s: family {}, weights {}, keys and values {}, on {}",
                        took.count(), runner->graph().family(), runner->graph().weight_types(),
                        kv_layout(), runner->description()));
  return runner;
}

std::unique_ptr<BackendRunner> load_model(Runtime& runtime,
                                          const PluginHandle<reprise_backend>& backend,
                                          const Checkpoint& checkpoint) {
  ModelLoader loader(runtime, backend, checkpoint);
  runtime.plugins.warn_of_unused_options();
  const MemoryNeeds needs = loader.needs();
  const MemoryPlan plan = plan_memory(needs);
  for (const Account& it : plan_accounts(needs, plan)) log::info("memory: " + it.describe());
  return loader.load(plan);
}

}  // namespace reprise
